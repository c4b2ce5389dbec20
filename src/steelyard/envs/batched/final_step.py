"""Recovers the last step of the episodes that same-step autoreset has replaced."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import VectorEnv

from steelyard.envs.spaces.batches import select_row
from steelyard.envs.spaces.observations import CONVERSION_ERRORS, list_subspaces
from steelyard.errors import SteelyardError

_OBSERVATION_KEYS = ("final_obs", "final_observation")
_INFO_KEY = "final_info"


def find_final_key(info: Mapping[str, Any]) -> str | None:
    return next((key for key in _OBSERVATION_KEYS if key in info), None)


def restore_final_observations(
    space: Space, batch: Any, info: Mapping[str, Any], is_done: np.ndarray, is_needed: bool
) -> Any:
    """`batch`, with the final observation in each row that `is_done`.

    Unless `is_needed`, they may be missing: no value is bootstrapped from a terminal state.
    """
    if (key := find_final_key(info)) is None:
        if not is_needed:
            return batch
        raise SteelyardError(
            "The vector environment has same-step autoreset and truncated an episode, but its "
            "info has no 'final_obs'. Return the observations from before the reset there."
        )
    rows, final = np.flatnonzero(is_done), info[key]
    has_row_objects = isinstance(final, list) or getattr(final, "dtype", None) == np.dtype(object)
    try:
        if has_row_objects:
            final = [final[row] for row in rows.tolist()]
        return _replace_rows(space, batch, rows, final, has_row_objects)
    except CONVERSION_ERRORS as error:
        raise SteelyardError(
            f"info[{key!r}] does not hold an observation from {space!s:.300} for each row that "
            f"ended: {error!r}."
        ) from None


def _replace_rows(space: Any, batch: Any, rows: np.ndarray, final: Any, is_list: bool) -> Any:
    if isinstance(space, Dict | Tuple):
        parts = {
            key: _replace_rows(
                subspace,
                batch[key],
                rows,
                [item[key] for item in final] if is_list else final[key],
                is_list,
            )
            for key, subspace in list_subspaces(space)
        }
        return parts if isinstance(space, Dict) else tuple(parts.values())
    values = np.array(batch)
    values[rows] = np.reshape(final, values[rows].shape) if is_list else np.asarray(final)[rows]
    return values


def restore_final_info(env: VectorEnv, info: Mapping[str, Any], is_done: np.ndarray) -> Any:
    """`info`, with the values of "final_info", if it has any, in each row that `is_done`."""
    omitted = {prefix + key for key in (*_OBSERVATION_KEYS, _INFO_KEY) for prefix in ("", "_")}
    current = {key: value for key, value in info.items() if key not in omitted}
    return _merge_values(current, to_batched_info(env, info.get(_INFO_KEY, {})), is_done)


def to_batched_info(env: VectorEnv, info: Any) -> Any:
    """Converts a sequence with one dict for each row, as from `DictInfoToList`."""
    if not isinstance(info, list | np.ndarray):
        return info
    batched: dict[str, Any] = {}
    for row, row_info in enumerate(info):
        batched = env._add_info(batched, row_info or {}, row)
    return batched


def _merge_values(current: Any, final: Any, is_done: np.ndarray) -> Any:
    if current is None:
        return final
    if isinstance(current, Mapping) and isinstance(final, Mapping):
        merged = {key: _merge_values(current.get(key), final[key], is_done) for key in final}
        return {**current, **merged}
    is_array = isinstance(current, np.ndarray) and isinstance(final, np.ndarray)
    if is_array and current.shape == final.shape and current.shape[:1] == is_done.shape:
        return np.where(is_done.reshape(-1, *[1] * (final.ndim - 1)), final, current)
    values = (select_row(final if flag else current, row) for row, flag in enumerate(is_done))
    return np.fromiter(values, object, len(is_done))
