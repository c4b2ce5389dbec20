"""A policy as one ONNX file, which runs without JAX or Steelyard."""

import json
from collections import OrderedDict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array

from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.factored_actions import find_parts
from steelyard.errors import SteelyardError
from steelyard.jax_utils.precision import disable_x64
from steelyard.objectives import specs_to_json
from steelyard.onnx_export.lowering import convert_to_onnx
from steelyard.onnx_export.validity import are_inputs_valid
from steelyard.onnx_export.verification import verify_model
from steelyard.policy.policy import Policy
from steelyard.runs.load import load
from steelyard.storage.atomic import write_atomically


def export(policy: Policy | str | Path, out: str | Path) -> Path:
    """Verify that the ONNX model of a policy or run directory matches it, then write it to `out`.

    The inputs are `observation` and `weights`, and the output is `action`, all with a leading batch
    axis. A recurrent policy also takes `memory` and returns `next_memory`; one trained with masks
    takes `action_mask`. The last output, `valid`, is false for inputs that `Policy.act` rejects;
    `action` is then undefined, and `next_memory` equals `memory`.

    A Dict or Tuple action has one output for each part instead, such as `action.arm.0`.
    """
    if isinstance(policy, str | Path):
        policy = load(policy)
    if not isinstance(policy, Policy):
        raise SteelyardError(f"export needs a policy or a run directory, not {policy!r:.200}.")
    out = Path(out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise SteelyardError(f"out must be a path that ends in .onnx, not {out}.")
    content = _build_model(policy).SerializeToString()
    verify_model(policy, content)
    write_atomically(out, content)
    return out


@disable_x64
def _build_model(policy: Policy) -> onnx.ModelProto:
    spaces, controller = policy.spaces, policy.controller
    inputs = {
        "observation": (_get_input_shape(spaces), np.float32),
        "weights": ((len(spaces.objectives),), np.float32),
        "memory": ((controller.memory_size,), np.float32),
        "action_mask": ((spaces.mask_size,), np.bool_),
    }
    action_names = _list_action_names(spaces)
    empty: Any = np.zeros(0, np.float32)

    def act(
        observation: Array, weights: Array, memory: Array = empty, action_mask: Array = empty
    ) -> dict[str, Array]:
        valid = are_inputs_valid(spaces, observation, weights, memory, action_mask)
        if spaces.has_image_observations:
            observation = _encode_image(observation, spaces)
        # As in parse_weights: dividing by the maximum prevents overflow and underflow.
        weights = weights / weights.max()
        next_memory, action = controller(memory, observation, weights, action_mask.astype(bool))
        if not spaces.is_discrete:  # Finite inputs can overflow to a NaN action.
            valid &= (jnp.abs(action) >= 0).all()
        outputs = {
            **dict(zip(action_names, spaces.to_part_values(action), strict=True)),
            "next_memory": jnp.where(valid, next_memory, memory) if memory.size else memory,
            "valid": valid,
        }
        return OrderedDict((name, value) for name, value in outputs.items() if value.size)

    try:
        model = convert_to_onnx(act, {name: spec for name, spec in inputs.items() if all(spec[0])})
    except NotImplementedError as error:
        raise SteelyardError(
            f"Cannot export this {policy.config.name} policy: it uses an operation with "
            f"no translation to ONNX ({error}). Add one in steelyard.onnx_export.lowering."
        ) from None
    model.producer_name, model.producer_version = "steelyard", version("steelyard")
    metadata = {
        "objectives": json.dumps(spaces.objectives),
        "objective_specs": json.dumps(specs_to_json(spaces.objective_specs)),
        "gamma": str(policy.gamma),
        "agent": policy.config.name,
        "spaces": json.dumps(spaces.to_json()),
    }
    onnx.helper.set_model_props(model, metadata)
    return model


def _list_action_names(spaces: Spaces) -> list[str]:
    labels_by_name: dict[str, str] = {}
    for part in find_parts(spaces.action_space):
        name = ".".join(["action", *map(str, part.path)])
        if name in labels_by_name:
            raise SteelyardError(
                f"Cannot export this policy: {labels_by_name[name]} and {part.label} would both "
                f"be the output {name!r}. Rename a key, or deploy with steelyard.load."
            )
        labels_by_name[name] = part.label
    return list(labels_by_name)


def _get_input_shape(spaces: Spaces) -> Any:
    return (
        spaces.observation_space.shape
        if spaces.has_image_observations
        else spaces.observation_shape
    )


def _encode_image(observation: Array, spaces: Spaces) -> Array:
    """Converts the environment's layout to uint8 with the axes (height, width, channel)."""
    observation = jnp.transpose(observation, spaces.image_axes)
    return observation.reshape(spaces.observation_shape).astype(jnp.uint8)
