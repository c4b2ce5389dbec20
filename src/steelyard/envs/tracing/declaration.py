"""Validates the attributes and method signatures of a `JaxEnv`."""

import copy
import inspect
from annotationlib import Format
from typing import Any

import gymnasium

from steelyard.envs.jax_env import JaxEnv, overrides_method
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import find_observation_key
from steelyard.envs.spaces.objectives import get_names, parse_objectives
from steelyard.errors import SteelyardError

MAX_TIME_LIMIT = 2**31 - 1

_EXAMPLES_BY_ATTRIBUTE = {
    "observation_space": "gymnasium.spaces.Box(0, 1, (3,))",
    "action_space": "gymnasium.spaces.Discrete(2)",
    "objectives": "['output', 'quality']",
    "time_limit": "100",
}
_PARAMETERS_BY_METHOD = {
    "reset": ("key",),
    "step": ("state", "action", "key"),
    "reset_from": ("previous", "key"),
}


def parse_declaration(env: JaxEnv, label: str) -> tuple[Spaces, int]:
    """Copies of the spaces and objectives, and the time limit."""
    for name, example in _EXAMPLES_BY_ATTRIBUTE.items():
        value = getattr(env, name, None)
        if value is None:
            raise SteelyardError(
                f"{label} has no {name}. Set it on the class or in __init__, as in "
                f"{name} = {example}."
            )
        if name.endswith("_space") and not isinstance(value, gymnasium.Space):
            raise SteelyardError(
                f"{label}.{name} is {value!r:.200}. Set it to a Gymnasium space, such as {example}."
            )
    _validate_methods(env, label)
    specs = parse_objectives(env.objectives)
    if names := [spec.name for spec in specs if spec.info_key is not None]:
        raise SteelyardError(
            f"The objectives {names} of {label} have an info_key, but a JaxEnv has no info. "
            "Remove it, and return each quantity as a component of the reward."
        )
    if key := find_observation_key(env.observation_space):
        raise SteelyardError(
            f"The observation of {label} has the key {key!r}, but a JaxEnv cannot mask actions. "
            "Rename that key, and make step replace a forbidden action with an allowed one."
        )
    spaces = Spaces(
        copy.deepcopy(env.observation_space),
        copy.deepcopy(env.action_space),
        get_names(specs),
        tuple(env.angular_actions),
        objective_specs=specs,
    )
    return spaces, parse_time_limit(env.time_limit, f"{label}.time_limit")


def parse_time_limit(value: Any, name: str) -> int:
    number = value.item() if getattr(value, "shape", None) == () else value
    is_number = isinstance(number, int | float) and not isinstance(number, bool)
    if not is_number or not 1 <= number <= MAX_TIME_LIMIT or number % 1:
        raise SteelyardError(
            f"{name} is {value!r:.200}. Set it to an integer number of steps, from 1 to "
            f"{MAX_TIME_LIMIT:,}."
        )
    return int(number)


def _validate_methods(env: JaxEnv, label: str) -> None:
    for name, parameters in _PARAMETERS_BY_METHOD.items():
        remedy = f"Define it as {name}(self, {', '.join(parameters)})."
        if name != "reset_from" and not overrides_method(env, name):
            raise SteelyardError(f"{label} has no {name} method. {remedy}")
        signature = inspect.signature(getattr(env, name), annotation_format=Format.FORWARDREF)
        declared = list(signature.parameters)
        # Other libraries pass the key first, and arguments are passed by position.
        is_valid = all(declared.index(x) == i for i, x in enumerate(parameters) if x in declared)
        try:
            signature.bind(*parameters)
        except TypeError:
            is_valid = False
        if not is_valid:
            raise SteelyardError(f"{label}.{name} has the parameters {declared}. {remedy}")
