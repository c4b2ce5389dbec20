"""An environment's objectives: those that it declares, and those that the caller requests."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from steelyard.envs.wrappers import find_attribute
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective, ObjectivesArgument
from steelyard.preferences.weights import make_default_names

MAX_OBJECTIVES = 255
"""The limit of moocore, which filters Pareto fronts and computes their indicators."""
_MAX_POLICY_OBJECTIVES = 256
"""The limit for a stored policy, which can act without a Pareto front."""


def parse_objectives(objectives: Any) -> tuple[Objective, ...]:
    """Validates a list of names and `Objective`s. A name is a maximized reward component."""
    items = list(objectives) if isinstance(objectives, Sequence | np.ndarray) else []
    names = [item.name if isinstance(item, Objective) else item for item in items]
    if (
        isinstance(objectives, str)
        or not 0 < len(names) <= _MAX_POLICY_OBJECTIVES
        or not all(isinstance(name, str) and name.strip() for name in names)
        or len(set(names)) < len(names)
    ):
        raise SteelyardError(
            f"Invalid objectives={objectives!r:.200}. Pass a list of 1 to {MAX_OBJECTIVES} "
            "different names, such as ['cost', 'wear'], or Objective instances."
        )
    return tuple(item if isinstance(item, Objective) else Objective(str(item)) for item in items)


def get_names(specs: Iterable[Objective]) -> tuple[str, ...]:
    return tuple(spec.name for spec in specs)


def get_reward_specs(specs: Iterable[Objective]) -> tuple[Objective, ...]:
    """The objectives that are components of the reward, in the reward's order."""
    return tuple(spec for spec in specs if spec.info_key is None)


def get_declared_objectives(env: Any) -> tuple[Objective, ...] | None:
    """The environment's own objectives, or None if only a reward can show their count."""
    count, declared = _get_reward_size(env), find_attribute(env, "objectives")
    # The attribute may have an unrelated meaning, or omit an objective that a wrapper adds.
    if isinstance(declared, list | tuple) and all(
        isinstance(item, str | Objective) for item in declared
    ):
        if any(isinstance(item, Objective) for item in declared):
            # Default names in their place would silently discard the directions.
            return _require_reward_size(parse_objectives(declared), count)
        if count in (None, len(declared)):
            return parse_objectives(declared)
    return None if count is None else parse_objectives(make_default_names(count))


def find_valid_declaration(env: Any) -> tuple[Objective, ...]:
    """Like `get_declared_objectives`, but empty if the declaration is absent or invalid."""
    try:
        return get_declared_objectives(env) or ()
    except SteelyardError:  # The caller's objectives may be replacing invalid ones.
        return ()


def resolve_objectives(
    env: Any, requested: ObjectivesArgument | None
) -> tuple[Objective, ...] | None:
    """`requested`, checked against the environment; by default its declared objectives.

    A bare name selects the declared `info` objective of that name. Otherwise it renames the next
    reward component, which keeps its declared unit and direction.
    """
    if requested is None:
        return get_declared_objectives(env)
    declared = find_valid_declaration(env)
    info_specs = {spec.name: spec for spec in declared if spec.info_key is not None}
    reward_specs = iter(get_reward_specs(declared))
    specs = []
    for spec, item in zip(parse_objectives(requested), requested, strict=True):
        if isinstance(item, str) and item in info_specs:
            spec = info_specs[item]
        elif spec.info_key is None and (component := next(reward_specs, None)):
            if isinstance(item, str):
                spec = dataclasses.replace(component, name=spec.name)
            elif component.sign < spec.sign:
                raise SteelyardError(
                    f"{spec.name!r} is maximized, but the environment declares that reward "
                    f"component, {component.name!r}, with direction='minimize'. Train with the "
                    "environment's direction, or change its `objectives` attribute."
                )
        specs.append(spec)
    return _require_reward_size(tuple(specs), _get_reward_size(env))


def _get_reward_size(env: Any) -> int | None:
    shape = getattr(find_attribute(env, "reward_space"), "shape", None)
    return int(np.prod(shape)) if shape else None


def _require_reward_size(specs: tuple[Objective, ...], size: int | None) -> tuple[Objective, ...]:
    """Without any reward objective, the reward is ignored and may have any size."""
    names = get_names(get_reward_specs(specs))
    if names and size not in (None, len(names)):
        qualifier = "" if len(names) == len(specs) else " without an info_key"
        raise SteelyardError(
            f"There are {len(names)} objectives{qualifier}, {list(names)}, but the environment's "
            f"reward_space has {size}. Pass one name for each component of its reward."
        )
    return specs
