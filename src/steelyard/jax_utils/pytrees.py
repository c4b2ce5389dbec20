"""Converts between pytrees and the named NumPy arrays in which they are stored."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from steelyard.errors import SteelyardError


def to_arrays(tree: Any, prefix: str) -> dict[str, np.ndarray]:
    """Return each leaf under the name `{prefix}/{pytree path}`.

    Leaves on the CPU become read-only views, so saving does not copy the replay buffer. Release
    them before training continues: JAX copies a viewed buffer instead of donating it.
    """
    leaves = jax.tree.leaves_with_path(tree)
    return {_format_array_name(prefix, path): np.asarray(leaf) for path, leaf in leaves}


def from_arrays(template: Any, arrays: Mapping[str, np.ndarray], prefix: str) -> Any:
    """Invert `to_arrays`. Only the structure, shapes and dtypes of `template` are read."""

    def restore_leaf(path: Any, expected: Any) -> jax.Array:
        name = _format_array_name(prefix, path)
        array = get_checked_array(arrays, name, expected.shape, expected.dtype)
        return jax.device_put(array, may_alias=False)

    return jax.tree.map_with_path(restore_leaf, template)


def get_checked_array(
    arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...], dtype: Any
) -> np.ndarray:
    """Return `arrays[name]`, or raise `SteelyardError` unless it has `shape` and `dtype`."""
    array = arrays.get(name)
    if array is None or array.shape != shape or array.dtype != dtype:
        actual = "missing" if array is None else f"{array.dtype} of shape {array.shape}"
        raise SteelyardError(
            f"The stored array {name!r} is {actual}, but these settings need {np.dtype(dtype)} of "
            f"shape {shape}. The file is damaged or belongs to another run; use an intact copy."
        )
    return array


def count_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _format_array_name(prefix: str, path: Any) -> str:
    return f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='/')}"
