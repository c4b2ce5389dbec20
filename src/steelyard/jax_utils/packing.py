"""Packs a pytree into few buffers, because each buffer adds microseconds to a compiled call."""

import math
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import jax
import numpy as np

MAX_PACKED_LEAF_SIZE = 1024
_PACKED_DTYPES = (np.float32, np.int32, np.uint32, np.bool)


@dataclass(frozen=True)
class PytreePacker:
    """Concatenates small leaves into one uint32 buffer. Other leaves pass through uncopied."""

    treedef: Any
    leaf_specs: tuple[tuple[tuple[int, ...], np.dtype], ...]
    """The shape and dtype of each leaf."""

    @classmethod
    def from_tree(cls, tree: Any) -> Self:
        leaves, treedef = jax.tree.flatten(tree)
        return cls(treedef, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    @cached_property
    def separate_indices(self) -> list[int]:
        return [
            index
            for index, (shape, dtype) in enumerate(self.leaf_specs)
            if math.prod(shape) > MAX_PACKED_LEAF_SIZE or dtype not in _PACKED_DTYPES
        ]

    @cached_property
    def packed_indices(self) -> list[int]:
        return [i for i in range(len(self.leaf_specs)) if i not in self.separate_indices]

    def get_buffer_shapes(self) -> list[Any]:
        """Return a `jax.ShapeDtypeStruct` for each buffer that `pack` returns."""
        leaves = [jax.ShapeDtypeStruct(*spec) for spec in self.leaf_specs]
        return jax.eval_shape(lambda leaves: self.pack(leaves, jax.numpy), leaves)

    def pack(self, tree: Any, xp: ModuleType = np) -> list[Any]:
        """Return the separate leaves, then the packed buffer. `xp` is `jax.numpy` when tracing."""
        leaves = jax.tree.leaves(tree)
        words = [
            _encode_words(xp.asarray(leaves[index], self.leaf_specs[index][1]))
            for index in self.packed_indices
        ]
        packed_buffers = [xp.concatenate(words, axis=None)] if words else []
        return [leaves[index] for index in self.separate_indices] + packed_buffers

    def unpack(self, buffers: list[Any], xp: ModuleType = np) -> Any:
        """Invert `pack`."""
        leaves = dict(zip(self.separate_indices, buffers, strict=False))
        if self.packed_indices:
            specs = [self.leaf_specs[index] for index in self.packed_indices]
            end_offsets = np.cumsum([math.prod(shape) for shape, _ in specs])
            slices = xp.split(xp.array(buffers[-1]), end_offsets[:-1])
            for index, words, (shape, dtype) in zip(
                self.packed_indices, slices, specs, strict=True
            ):
                leaves[index] = _decode_words(words, dtype).reshape(shape)
        return jax.tree.unflatten(self.treedef, [leaves[index] for index in sorted(leaves)])


def _encode_words(leaf: Any) -> Any:
    """Use uint32: as float32, small integers would be denormals, which a CPU may flush to 0."""
    return leaf.astype(np.uint32) if leaf.dtype.kind == "b" else leaf.view(np.uint32)


def _decode_words(words: Any, dtype: np.dtype) -> Any:
    return words != 0 if dtype.kind == "b" else words.view(dtype)
