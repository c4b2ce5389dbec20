"""Builds the elements of a space that JAX environments take and return."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from steelyard.envs.spaces.factored_actions import ActionPart


def build_element(
    space: Space, make_value: Callable[[ActionPart], Any], path: tuple[Any, ...] = ()
) -> Any:
    """Nested dicts and tuples with the structure of `space`, filled in `find_parts` order."""
    if isinstance(space, spaces.Dict):
        return {key: build_element(x, make_value, (*path, key)) for key, x in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(build_element(x, make_value, (*path, i)) for i, x in enumerate(space))
    return make_value(ActionPart(path, space))


def get_jax_dtype(space: Space) -> np.dtype:
    """The dtype of a space that is neither a Dict nor a Tuple, narrowed to at most 32 bits."""
    dtype = np.dtype(space.dtype)
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize > 4 else dtype


def to_numpy_element(space: Space, element: Any) -> Any:
    """A copy with the dtypes of `space`, and with scalars for its Discrete parts."""

    def convert_part(part: ActionPart) -> Any:
        array = np.array(part.get_value(element), part.space.dtype)
        return array[()] if isinstance(part.space, spaces.Discrete) else array

    return build_element(space, convert_part)
