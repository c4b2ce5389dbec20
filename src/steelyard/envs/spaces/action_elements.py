"""Actions in the environment's own form: validating them, and converting them to an agent's."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from steelyard.envs.spaces.actions import ContinuousActions, get_component_counts
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.factored_actions import find_parts
from steelyard.envs.spaces.observations import list_subspaces


def is_allowed_element(element: Any, spaces: Spaces, mask: np.ndarray) -> bool:
    """Whether the parsed `mask` allows this element of the action space."""
    if not len(mask):
        return True
    if spaces.factored_actions:
        return spaces.factored_actions.is_allowed(element, mask)
    return bool(mask[_find_action_index(element, spaces.action_space)])


def encode_element(element: Any, spaces: Spaces) -> np.ndarray:
    """The inverse of `Spaces.decode_action`: an int32 index, or a float32 vector in [-1, 1]."""
    if spaces.is_discrete:
        return np.array(_find_action_index(element, spaces.action_space), np.int32)
    values, bin_centers = [], []
    for part in find_parts(spaces.action_space):
        value = part.get_value(element)
        if isinstance(part.space, gymnasium.spaces.Box):
            values.append(ContinuousActions(part.space).to_agent_action(value))
        else:
            categories = _to_categories(value, part.space)
            bin_centers.append((2 * categories + 1) / get_component_counts(part.space) - 1)
    return np.concatenate(values + bin_centers, dtype=np.float32)


def to_space_element(value: Any, space: Any) -> Any:
    """`value` with the dtype and shape of `space`; None if it is not an element.

    A number stands for an array of one component, and a whole float for an integer.
    """
    if isinstance(space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple):
        return _to_composite_element(value, space)
    try:
        array = np.asarray(value)
    except TypeError, ValueError, RuntimeError:
        return None
    if array.size == 1 == np.prod(space.shape):
        array = array.reshape(space.shape)
    if array.shape != space.shape or array.dtype.kind not in "biuf":
        return None
    with np.errstate(all="ignore"):
        element = array.astype(space.dtype)
    if element.dtype.kind != "f" and (element != array).any():
        return None
    action = int(element) if isinstance(space, gymnasium.spaces.Discrete) else element
    return action if space.contains(action) else None


def _to_composite_element(value: Any, space: gymnasium.spaces.Dict | gymnasium.spaces.Tuple) -> Any:
    is_dict = isinstance(space, gymnasium.spaces.Dict)
    if not is_dict:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        value = dict(enumerate(value)) if isinstance(value, tuple | list) else None
    subspaces = dict(list_subspaces(space))
    if not isinstance(value, Mapping) or set(value) != set(subspaces):
        return None
    parts = {key: to_space_element(value[key], subspace) for key, subspace in subspaces.items()}
    if any(part is None for part in parts.values()):
        return None
    return parts if is_dict else tuple(parts.values())


def _find_action_index(element: Any, space: Any) -> int:
    categories = _to_categories(element, space)
    return int(np.ravel_multi_index(tuple(categories), get_component_counts(space)))


def _to_categories(element: Any, space: Any) -> np.ndarray:
    return np.ravel(np.asarray(element, np.int64) - getattr(space, "start", 0)).astype(np.int64)
