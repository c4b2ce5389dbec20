"""The user's baselines: parsing the argument, and a trial episode before training."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.loading import load_env_target
from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from steelyard.evaluation.actors import UserController
from steelyard.evaluation.controller_pool import open_controller_pool
from steelyard.evaluation.rollouts import run_gymnasium_rollouts

type Controllers = Mapping[str, Callable[..., Any]]

MAX_CHECK_STEPS = 1_000
_RESERVED_NAME = re.compile(r"random|constant( \d+)?")


def parse_baselines(value: Any) -> dict[str, Callable[..., Any]]:
    """`value` is None, or maps each name to a callable, "file.py:callable" or "module:callable"."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise SteelyardError(
            f"Cannot use baselines={value!r:.200}. Give a dict from names to controllers, such as "
            "{'thermostat': thermostat}."
        )
    for name in value:
        if not isinstance(name, str) or not name.strip():
            raise SteelyardError(f"A baseline's name must be text, not {name!r:.200}.")
        if _RESERVED_NAME.fullmatch(name):
            raise SteelyardError(
                f"The baseline name {name!r} is reserved: random play and the best constant "
                "actions are always measured. Choose another name."
            )
    return {name: parse_controller(item, get_label(name)) for name, item in value.items()}


def parse_controller(value: Any, label: str) -> Callable[..., Any]:
    """A class is instantiated, since the command line cannot pass an instance."""
    target = value
    try:
        if isinstance(value, str) and ":" in value:
            target = load_env_target(value)
        if isinstance(target, type):
            target = target()
    except SteelyardError as error:
        raise SteelyardError(f"{label} cannot be loaded. {error}") from None
    except Exception as error:
        raise SteelyardError(
            f"{label} cannot be created: {type(error).__name__}: {error}."
        ) from error
    if not callable(target):
        raise SteelyardError(
            f"{label} is {value!r:.200}, which is not callable. Give a function from an "
            "observation to an action, or its location as file.py:function."
        )
    return target


def check_baselines(
    controllers: Controllers,
    env_factory: EnvFactory,
    spaces: Spaces,
    max_steps: int | None = None,
) -> int:
    """Raises if a controller fails in the first `MAX_CHECK_STEPS` steps of an episode.

    Returns the steps taken, which are at most a twentieth of `max_steps`, the evaluation budget.
    """
    length = MAX_CHECK_STEPS
    if max_steps is not None:
        length = min(length, max_steps // (20 * max(len(controllers), 1)))
    step_counts: list[int] = []
    for name, function in controllers.items() if length else ():
        controller, seeds = UserController(get_label(name), function), np.zeros(1, np.uint32)
        with open_controller_pool(controller, env_factory, spaces, 0) as pool:
            run_gymnasium_rollouts(pool, controller, seeds, seeds, 1, length, step_counts.append)
    return sum(step_counts)


def get_label(name: str) -> str:
    return f"The baseline {name!r}"
