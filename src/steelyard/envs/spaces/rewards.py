"""Reads the objectives' quantities from a step's reward and `info`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from steelyard.envs.spaces.objectives import get_names, get_reward_specs
from steelyard.envs.spaces.values import find_reward_error, format_step_suffix, to_reward_vector
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective, get_signs

_MAX_LISTED_KEYS = 30


class RewardReader:
    """`read_quantities` is on the hot path of training."""

    def __init__(self, specs: tuple[Objective, ...]) -> None:
        self._names = get_names(specs)
        self._reward_names = get_names(get_reward_specs(specs))
        self._reward_indices = np.flatnonzero([spec.info_key is None for spec in specs])
        self._info_terms = [
            (index, spec) for index, spec in enumerate(specs) if spec.info_key is not None
        ]
        self.signs = get_signs(specs) if any(spec.sign < 0 for spec in specs) else None
        """The factors from quantities to the agent's reward; None if they are all 1."""

    def read_quantities(self, reward: Any, info: Mapping[str, Any], step: int | None) -> np.ndarray:
        """One number for each objective, in its natural sign. It may be a view of `reward`."""
        if not self._info_terms:
            return to_reward_vector(reward, self._names, step)
        quantities = np.empty(len(self._names))
        if self._reward_names:
            quantities[self._reward_indices] = to_reward_vector(reward, self._reward_names, step)
        for index, spec in self._info_terms:
            quantities[index] = _read_info_value(info, spec, step)
        return quantities

    def read_reward(self, reward: Any, info: Mapping[str, Any], step: int | None) -> np.ndarray:
        """The agent's reward, in which more is better, as a new and finite float32 array."""
        quantities = self.read_quantities(reward, info, step)
        if error := find_reward_error(quantities, self._names, step):
            raise error
        return (quantities if self.signs is None else quantities * self.signs).astype(np.float32)


def infer_reward_size(reward: Any, info: Mapping[str, Any]) -> int:
    """The number of objectives of an environment that declares none."""
    if isinstance(reward, Real):
        raise SteelyardError(
            f"Expected the reward to be a vector, but got a single number: {reward!r:.200}. Name "
            "the objectives and their sources, with objectives=['reward', Objective('cost', "
            "info_key='KEY', direction='minimize')] or --objective reward --objective "
            f"cost,info=KEY,minimize. {_describe_keys(info)} Or make the environment's step() "
            "return one number per objective."
        )
    return len(to_reward_vector(reward, None, None))


def _read_info_value(info: Mapping[str, Any], spec: Objective, step: int | None) -> float:
    key = str(spec.info_key)
    try:
        value = info[key]
    except KeyError:
        raise SteelyardError(
            f"The objective {spec.name!r} reads info[{key!r}], which is missing"
            f"{format_step_suffix(step)}. {_describe_keys(info)} Correct info_key, or make step() "
            "return the key at every step, with 0 where there is nothing to add."
        ) from None
    if isinstance(value, float):
        return value
    if (number := _to_number(value)) is None:
        raise SteelyardError(
            f"The objective {spec.name!r} reads info[{key!r}], which must be one number, but is "
            f"{value!r:.200}{format_step_suffix(step)}. {_describe_keys(info)}"
        )
    return number


def _to_number(value: Any) -> float | None:
    """Accepts real numbers, booleans, and arrays or lists with one such element."""
    try:
        if isinstance(value, Real):
            return float(value)
        array = np.asarray(value)
    except ValueError, TypeError, OverflowError:
        return None
    return float(array.item()) if array.size == 1 and array.dtype.kind in "fiub" else None


def _describe_keys(info: Mapping[str, Any]) -> str:
    numeric_keys = [key for key, value in info.items() if _to_number(value) is not None]
    other_keys = [key for key in info if key not in numeric_keys]
    sentences = [
        f"The {kind} keys of info are {', '.join(map(repr, keys[:_MAX_LISTED_KEYS]))}"
        f"{', ...' if len(keys) > _MAX_LISTED_KEYS else '.'}"
        for kind, keys in (("numeric", numeric_keys), ("non-numeric", other_keys))
        if keys
    ]
    return " ".join(sentences) or "The step's info is empty."
