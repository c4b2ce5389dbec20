"""The stored form of a policy: a JSON description and named arrays."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import jax
import msgspec
import numpy as np

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from steelyard.jax_utils.pytrees import from_arrays, to_arrays
from steelyard.policy.calibration_table import CalibrationTable
from steelyard.policy.controller import Controller
from steelyard.policy.extraction import get_policy_params
from steelyard.specs import RunSpec, TaskSpec

ARRAY_PREFIX = "policy"
_RowCount = Annotated[int, msgspec.Meta(ge=0)]
_RUN_FIELDS = {field.name for field in dataclasses.fields(RunSpec)} - {"category_counts"}
"""The stored fields. `category_counts` is derived from the stored spaces."""
_TASK_FIELDS = {field.name for field in dataclasses.fields(TaskSpec)}


def serialize_policy(
    config: AgentConfig,
    run_spec: RunSpec,
    spaces: Spaces,
    controller: Controller,
    return_scale: np.ndarray,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    table = controller.calibration_table
    description = {
        "agent": registry.config_to_json(config),
        "run_spec": {
            name: value
            for name, value in msgspec.to_builtins(run_spec).items()
            if name in _RUN_FIELDS and (name, value) != ("warm_start", None)
        },
        "spaces": spaces.to_json(),
        "calibration_table_size": 0 if table is None else len(table.weights),
    }
    arrays = to_arrays(controller, ARRAY_PREFIX)
    return description, arrays | to_arrays({"return_scale": return_scale}, ARRAY_PREFIX)


def parse_description(description: Mapping[str, Any]) -> tuple[AgentConfig, RunSpec, Spaces]:
    config = registry.config_from_json(_parse_field(description, "agent", dict))
    # msgspec would give an absent field its default.
    stored_fields = _parse_field(description, "run_spec", dict).keys()
    if missing_fields := sorted(_RUN_FIELDS - stored_fields - {"warm_start"}):
        raise SteelyardError(f"The stored 'run_spec' lacks {missing_fields}; use an intact copy.")
    run_spec = _parse_field(description, "run_spec", RunSpec)
    spaces = Spaces.from_json(_parse_field(description, "spaces", dict))
    run_spec = dataclasses.replace(run_spec, category_counts=spaces.category_counts)
    settings = {name: getattr(run_spec, name) for name in _RUN_FIELDS - _TASK_FIELDS}
    if (expected := spaces.make_run_spec(**settings)) != run_spec:
        raise SteelyardError(
            f"The stored 'run_spec' is {run_spec}, but the stored 'spaces' imply {expected}; "
            "use an intact copy."
        )
    return config.resolve_defaults(run_spec), run_spec, spaces


def restore_controller(
    config: AgentConfig,
    run_spec: RunSpec,
    description: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> tuple[Controller, jax.Array]:
    """Return the controller and the return scale, after checking each array's shape and dtype."""
    agent = registry.build_agent(config, run_spec)
    shapes = jax.eval_shape(lambda: get_policy_params(agent, agent.init(jax.random.key(0))))
    table = None
    if row_count := _parse_field(description, "calibration_table_size", _RowCount):
        matrix_shape = (row_count, run_spec.objective_count)
        table = CalibrationTable._make(
            jax.ShapeDtypeStruct(shape, np.float32)
            for shape in (matrix_shape, matrix_shape, (), matrix_shape[1:])
        )
    template = Controller(shapes.policy_fn, table)
    scale = from_arrays({"return_scale": shapes.return_scale}, arrays, ARRAY_PREFIX)
    return from_arrays(template, arrays, ARRAY_PREFIX), scale["return_scale"]


def _parse_field(description: Mapping[str, Any], key: str, expected_type: Any) -> Any:
    try:
        return msgspec.convert(description.get(key), expected_type)
    except msgspec.ValidationError as error:
        raise SteelyardError(
            f"The stored {key!r} is damaged ({error}); use an intact copy."
        ) from None
