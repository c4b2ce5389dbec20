"""Validates the rewards and observations that an environment returns."""

from typing import Any

import gymnasium
import numpy as np

from steelyard.envs.spaces.observations import format_component_index
from steelyard.errors import SteelyardError

MAX_FLOAT32 = float(np.finfo(np.float32).max)


def to_reward_vector(
    reward: Any, objectives: tuple[str, ...] | None, step: int | None
) -> np.ndarray:
    """The reward as a flat numeric array, of length `len(objectives)` unless that is None.

    A scalar is valid for one objective.
    """
    try:
        vector = np.asarray(reward)
    except ValueError:
        vector = np.asarray([None])
    if vector.dtype.kind not in "fiub":
        actual = "something other than a flat list of numbers"
    elif vector.ndim == 0:
        if objectives is not None and len(objectives) == 1:
            return vector.ravel()
        actual = "a single number"
    elif vector.size not in vector.shape:
        actual = f"an array of shape {vector.shape}"
    elif objectives is not None and vector.size != len(objectives):
        actual = f"one of length {vector.size}"
    else:
        return vector.ravel()
    expected_length = f" of length {len(objectives)}, for {list(objectives)}" if objectives else ""
    raise SteelyardError(
        f"Expected the reward{format_step_suffix(step)} to be a vector{expected_length}, but got "
        f"{actual}: {reward!r:.200}. Make the environment's step() return one number per "
        "objective, or read an objective from info, with Objective(name, info_key=...)."
    )


def parse_reward(reward: Any, objectives: tuple[str, ...], step: int | None) -> np.ndarray:
    """The validated reward as a new float32 array."""
    vector = to_reward_vector(reward, objectives, step)
    if error := find_reward_error(vector, objectives, step):
        raise error
    return vector.astype(np.float32)


def find_reward_error(
    vector: np.ndarray, objectives: tuple[str, ...], step: int | None
) -> SteelyardError | None:
    """The error for the first component that is not a finite float32, if there is one."""
    for name, value in zip(objectives, vector.tolist(), strict=True):
        if not abs(value) <= MAX_FLOAT32:
            return _make_non_finite_error(f"The reward for {name!r}", value, step)
    return None


def require_finite_observation(
    encoded: np.ndarray, step: int | None, space: gymnasium.Space | None = None
) -> None:
    if error := find_observation_error(encoded, step, space):
        raise error


def find_observation_error(
    encoded: np.ndarray, step: int | None, space: gymnasium.Space | None = None
) -> SteelyardError | None:
    """With `space`, the message also gives the component's index in the original observation."""
    if fits_float32(encoded):
        return None
    index = int(np.argmin(np.abs(encoded) <= MAX_FLOAT32))
    expression = "" if space is None else f", observation{format_component_index(space, index)},"
    subject = f"Component {index} of the observation{expression}"
    return _make_non_finite_error(subject, float(encoded.flat[index]), step)


def fits_float32(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(np.abs(values).max(initial=0) <= MAX_FLOAT32)


def _make_non_finite_error(subject: str, value: float, step: int | None) -> SteelyardError:
    return SteelyardError(
        f"{subject} is {value}{format_step_suffix(step)}. Make the environment return finite "
        f"numbers, no larger than {MAX_FLOAT32:.1e}."
    )


def format_step_suffix(step: int | None) -> str:
    return "" if step is None else f" at step {step}"
