"""Encode a partly zero array, such as an unfilled replay buffer, as its nonzero segments.

A segment is a slice of the flattened array, named `NAME@OFFSET`. The index gives the shape of each
such array, and the offsets of its segments in elements.
"""

import math
from collections.abc import Mapping
from typing import TypedDict

import numpy as np

_MIN_BLOCK_BYTES = 2**10
_MAX_BLOCK_COUNT = 2**14
"""Per array. This bounds the number of segments, and so the size of the file's header."""
_MAX_SEGMENT_BLOCKS = 2**10
"""Decoding holds one segment twice, so a segment must be a small part of a large array."""
_MIN_SAVED_BYTES = 2**14

Arrays = dict[str, np.ndarray]


class SparseLayout(TypedDict):
    shape: list[int]
    offsets: list[int]


def encode_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[Arrays, dict[str, SparseLayout]]:
    """The tensors to store, which are views of the contiguous `arrays`, and their index."""
    tensors, index = {}, {}
    for name, array in arrays.items():
        flat = array.reshape(-1)
        segments = _find_nonzero_segments(flat) if array.nbytes > _MIN_SAVED_BYTES else {0: flat}
        if array.nbytes - sum(part.nbytes for part in segments.values()) < _MIN_SAVED_BYTES:
            tensors[name] = array
        else:
            tensors |= {f"{name}@{offset}": part for offset, part in segments.items()}
            index[name] = SparseLayout(shape=list(array.shape), offsets=list(segments))
    return tensors, index


def count_decoded_bytes(tensors: Arrays, index: Mapping[str, SparseLayout]) -> int:
    """The size of the sparse arrays once decoded."""
    return sum(
        math.prod(layout["shape"]) * tensors[f"{name}@0"].itemsize for name, layout in index.items()
    )


def decode_in_place(tensors: Arrays, index: Mapping[str, SparseLayout]) -> None:
    """Replace the segments in `tensors` with dense arrays, freeing each segment once copied."""
    for name, layout in index.items():
        tensors[name] = np.zeros(layout["shape"], tensors[f"{name}@0"].dtype)
        flat = tensors[name].reshape(-1)
        for offset in layout["offsets"]:
            segment = tensors.pop(f"{name}@{offset}")
            flat[offset : offset + len(segment)] = segment


def _find_nonzero_segments(flat: np.ndarray) -> dict[int, np.ndarray]:
    """Map offsets to segments. Bytes are compared, so -0.0 is preserved."""
    block_size = max(_MIN_BLOCK_BYTES // flat.itemsize, math.ceil(flat.size / _MAX_BLOCK_COUNT))
    byte_offsets = np.arange(0, flat.nbytes, block_size * flat.itemsize)
    is_stored = np.maximum.reduceat(flat.view(np.uint8), byte_offsets) > 0
    is_stored[0] = True  # The segment at offset 0 records the dtype.
    runs = np.flatnonzero(np.diff(is_stored, prepend=False, append=False)).reshape(-1, 2)
    max_length = _MAX_SEGMENT_BLOCKS * block_size
    return {
        offset: flat[offset : min(offset + max_length, stop)]
        for start, stop in (runs * block_size).tolist()
        for offset in range(start, stop, max_length)
    }
