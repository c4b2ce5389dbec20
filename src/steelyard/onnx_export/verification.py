"""Compares an exported model with its policy on random inputs, before the file is written."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium
import jax
import numpy as np
import onnxruntime

from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.factored_actions import find_parts
from steelyard.errors import SteelyardError
from steelyard.onnx_export.validity import find_one_hot_blocks
from steelyard.policy.policy import Policy
from steelyard.preprocessing.running_statistics import Normalizer

TOLERANCE = 1e-4
"""The tolerance for continuous actions, relative to their bounds where those exceed 1."""
_EPISODE_COUNT, _STEP_COUNT = 16, 8
_MAX_MISMATCHED_EPISODES = 1
"""The two runtimes round differently, so they may break a near tie differently."""
_WEIGHT_SCALES = (1, 1, 3e38, 1e-38)
"""Each step multiplies weights in [0, 1) by the next of these, to cover the float32 range."""
_MAX_UNIFORM_RANGE = 1e7
"""A Box component with a wider range is sampled as if it were unbounded."""

Inputs = dict[str, np.ndarray]


def verify_model(policy: Policy, serialized_model: bytes) -> None:
    """Runs short random episodes, through `act` one by one and through the model as a batch."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(serialized_model, options, ["CPUExecutionProvider"])
    spaces, rng = policy.spaces, np.random.default_rng(0)
    # Shallow copies, so that the recurrent state of the caller's policy is unchanged.
    policies = [copy.copy(policy) for _ in range(_EPISODE_COUNT)]
    for episode_policy in policies:
        episode_policy.reset()
    memory = np.zeros((_EPISODE_COUNT, policy.controller.memory_size), np.float32)
    statistics = _get_observation_statistics(policy)
    parts = list(find_parts(spaces.action_space))
    is_mismatched = np.zeros(_EPISODE_COUNT, bool)
    for weight_scale in np.resize(_WEIGHT_SCALES, _STEP_COUNT):
        observations = [
            _sample_observation(spaces.observation_space, rng, *statistics) for _ in policies
        ]
        encoded = (
            observations
            if spaces.has_image_observations
            else list(map(spaces.encode_observation, observations))
        )
        weights = weight_scale * rng.random((_EPISODE_COUNT, len(spaces.objectives)))
        masks = _sample_masks(spaces, rng)
        inputs = {
            "observation": np.array(encoded, np.float32),
            "weights": weights.astype(np.float32),
            "memory": memory,
            "action_mask": masks,
        }
        expected = [
            episode_policy.act(observation, row, mask if spaces.has_action_masks else None)
            for episode_policy, observation, row, mask in zip(
                policies, observations, inputs["weights"], masks, strict=True
            )
        ]
        *outputs, valid = _run_model(session, inputs)
        if not valid.all():
            raise _build_mismatch_error("by returning valid=False for valid inputs")
        memory = outputs.pop() if memory.size else memory
        for part, values in zip(parts, outputs, strict=True):
            expected_values = np.array(list(map(part.get_value, expected)), float)
            errors = np.abs(values - expected_values) / _get_tolerance(part.space)
            is_mismatched |= ~(errors.reshape(_EPISODE_COUNT, -1).max(axis=1) <= 1)
    if is_mismatched.sum() > _MAX_MISMATCHED_EPISODES:
        raise _build_mismatch_error(f"in {is_mismatched.sum()} of {_EPISODE_COUNT} random episodes")
    for name, index, value in _list_invalid_values(spaces, inputs):
        corrupted = {key: array[:1].copy() for key, array in inputs.items()}
        corrupted[name].reshape(-1)[index] = value
        if _run_model(session, corrupted)[-1].any():
            raise _build_mismatch_error(f"by returning valid=True for {value} in {name}")


def _run_model(session: onnxruntime.InferenceSession, inputs: Inputs) -> list[np.ndarray]:
    return session.run(
        None, {model_input.name: inputs[model_input.name] for model_input in session.get_inputs()}
    )


def _list_mask_blocks(spaces: Spaces) -> list[slice]:
    """The ranges of a mask that must each contain a true flag."""
    if not spaces.has_action_masks:
        return []
    sizes = spaces.category_counts if spaces.has_factored_actions else (spaces.mask_size,)
    return list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(sizes)])))


def _sample_masks(spaces: Spaces, rng: np.random.Generator) -> np.ndarray:
    scores = rng.random((_EPISODE_COUNT, spaces.mask_size))
    for block in _list_mask_blocks(spaces):
        scores[:, block] /= scores[:, block].max(axis=1, keepdims=True)
    return scores >= 0.5


def _list_invalid_values(spaces: Spaces, inputs: Inputs) -> Iterator[tuple[str, Any, float]]:
    """An input's name, a flat index, and a value there that makes the sample invalid."""
    for name in ("observation", "weights", "memory"):
        if inputs[name].size:
            yield from ((name, -1, value) for value in (np.nan, np.inf, -np.inf))
    yield "weights", 0, -1
    yield "weights", slice(None), 0
    yield from (("action_mask", block, False) for block in _list_mask_blocks(spaces))
    if spaces.has_image_observations:
        yield from (("observation", 0, value) for value in (-1, 256))
    for start, _, block_size in find_one_hot_blocks(spaces.observation_space):
        yield "observation", slice(start, start + block_size), 0


def _get_observation_statistics(policy: Policy) -> tuple[Any, Any]:
    """The mean and standard deviation of a Box observation in training, or else 0 and 1.

    Far from its training data a policy's actions are nearly tied, so rounding would decide them.
    """
    space = policy.spaces.observation_space
    if isinstance(space, gymnasium.spaces.Box) and not policy.spaces.has_image_observations:
        for node in jax.tree.leaves(policy.controller, lambda node: isinstance(node, Normalizer)):
            if isinstance(node, Normalizer):
                mean, std = (np.asarray(x)[: space.low.size].reshape(space.shape) for x in node)
                return mean, std
    return 0, 1


def _sample_observation(space: Any, rng: np.random.Generator, mean: Any = 0, std: Any = 1) -> Any:
    """Unlike `space.sample()`, this cannot overflow when bounds are a dtype's extremes."""
    match space:
        case gymnasium.spaces.Dict():
            return {key: _sample_observation(subspace, rng) for key, subspace in space.items()}
        case gymnasium.spaces.Tuple():
            return tuple(_sample_observation(subspace, rng) for subspace in space)
        case gymnasium.spaces.Discrete():
            return int(space.start) + int(rng.integers(space.n))
        case gymnasium.spaces.MultiDiscrete():
            return space.start + rng.integers(space.nvec, dtype=space.dtype)
        case gymnasium.spaces.MultiBinary():
            return rng.integers(2, size=space.shape)
    limit = np.float64(np.finfo(np.float32).max)
    low, high = (np.clip(bound, -limit, limit).astype(float) for bound in (space.low, space.high))
    unbounded = np.clip(np.clip(mean, low, high) + std * rng.normal(size=space.shape), low, high)
    values = np.where(high - low <= _MAX_UNIFORM_RANGE, rng.uniform(low, high), unbounded)
    return values if space.dtype.kind == "f" else values.round()


def _get_tolerance(space: gymnasium.Space) -> Any:
    if not isinstance(space, gymnasium.spaces.Box):
        return TOLERANCE
    return TOLERANCE * np.abs(np.array([space.low, space.high], float)).max(axis=0, initial=1)


def _build_mismatch_error(detail: str) -> SteelyardError:
    return SteelyardError(
        f"The exported model differs from the policy {detail}, so nothing was written. "
        "Upgrade onnxruntime and try again, or deploy with steelyard.load."
    )
