"""Encodes observations from any fixed-size space as flat vectors or images."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from steelyard.errors import SteelyardError

MAX_OBSERVATION_SIZE = 2**23
MIN_IMAGE_SIDE = 16
IMAGE_CHANNELS = (1, 3, 4)

Writer = Callable[[Any, np.ndarray], None]
"""Writes an observation into an array. Raises one of `CONVERSION_ERRORS` if it is invalid."""
CONVERSION_ERRORS = (TypeError, ValueError, LookupError)


def make_observation_encoder(
    space: Space, image_axes: tuple[int, ...] | None
) -> tuple[tuple[int, ...], Writer]:
    """The encoded shape, and the function that writes an observation in that shape."""
    write_observation, size = _make_flat_writer(space), _get_flat_size(space)
    if not 0 < size <= MAX_OBSERVATION_SIZE:
        raise SteelyardError(
            f"The observation space {space!s:.300} flattens to {size:,} numbers, and there must "
            f"be from 1 to {MAX_OBSERVATION_SIZE:,}. Change it with a gymnasium.ObservationWrapper."
        )
    return (
        ((size,), write_observation)
        if image_axes is None
        else _make_image_writer(space, image_axes)
    )


def find_image_axes(space: Space, allow_stacks: bool) -> tuple[int, ...] | None:
    """The axes of height and width, then those that become channels; None for no image."""
    # A grid of categorical codes is not an image: scaling and resizing would destroy them.
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
        return None
    if space.high.max(initial=0) < 255:
        return None
    candidates: list[tuple[int, ...]] = []
    match space.shape:
        case (_, _):
            candidates = [(0, 1)]
        case (first, _, last):
            candidates = [(0, 1, 2)] if last in IMAGE_CHANNELS else []
            if allow_stacks:
                candidates += [(1, 2, 0), (0, 1, 2)]
            elif first in IMAGE_CHANNELS:
                candidates += [(1, 2, 0)]
        case (_, _, _, last) if allow_stacks and last in IMAGE_CHANNELS:
            candidates = [(1, 2, 0, 3)]
        case (_, channels, _, _) if allow_stacks and channels in IMAGE_CHANNELS:
            candidates = [(2, 3, 0, 1)]
    for axes in candidates:
        if min(space.shape[axes[0]], space.shape[axes[1]]) >= MIN_IMAGE_SIDE:
            return axes
    return None


def _make_image_writer(space: Any, axes: tuple[int, ...]) -> tuple[tuple[int, ...], Writer]:
    height, width, *channels = (space.shape[axis] for axis in axes)
    shape = (height, width, math.prod(channels))

    def write_observation(value: Any, out: np.ndarray) -> None:
        image = _to_numeric_array(value, space.shape)
        if image.dtype != np.uint8 and not ((image >= 0) & (image <= 255)).all():
            raise ValueError("it has pixels that are not between 0 and 255")
        out[:] = image.transpose(axes).reshape(shape)

    return shape, write_observation


def _make_flat_writer(space: Space) -> Writer:
    """Matches `gymnasium.spaces.flatten`, which is slower and does not validate its input."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        shape = space.shape

        def write_observation(value: Any, out: np.ndarray) -> None:
            out[:] = _to_numeric_array(value, shape).ravel()

    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        starts = np.ravel(space.start).tolist()

        def write_observation(value: Any, out: np.ndarray) -> None:
            out.fill(0)
            offset = 0
            values = _to_numeric_array(value, space.shape or ()).ravel().tolist()
            for number, start, count in zip(values, starts, counts, strict=True):
                if not start <= number < start + count or number % 1:
                    raise ValueError(f"{number} is not one of {start} to {start + count - 1}")
                out[offset + int(number) - start] = 1
                offset += count

    elif isinstance(space, spaces.Dict | spaces.Tuple):
        subspace_writers, end = [], 0
        for key, subspace in list_subspaces(space):
            write_subspace, size = _make_flat_writer(subspace), _get_flat_size(subspace)
            subspace_writers.append(
                (operator.itemgetter(key), write_subspace, slice(end, end + size))
            )
            end += size

        def write_observation(value: Any, out: np.ndarray) -> None:
            for get_item, write_subspace, out_slice in subspace_writers:
                write_subspace(get_item(value), out[out_slice])

    else:
        raise SteelyardError(
            f"Cannot learn from observations in {space!s:.300}. Use Box, Discrete, MultiDiscrete "
            "or MultiBinary, or a Dict or Tuple of them; gymnasium.wrappers.TransformObservation "
            "or FlattenObservation can convert yours."
        )
    return write_observation


def _to_numeric_array(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{value!r:.100} is not numeric")
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"expected shape {shape} and got {array.shape}")
    return array.reshape(shape)


def list_subspaces(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, Space]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _get_flat_size(space: Space) -> int:
    return int(spaces.flatdim(space))


def format_component_index(space: Space, index: int) -> str:
    """The subscripts of flat component `index` in the original observation, as in ['cart'][2]."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, subspace in list_subspaces(space):
            if index < _get_flat_size(subspace):
                return f"[{key!r}]{format_component_index(subspace, index)}"
            index -= _get_flat_size(subspace)
    if isinstance(space, spaces.Box | spaces.MultiBinary) and space.shape:
        return str([int(axis_index) for axis_index in np.unravel_index(index, space.shape)])
    return ""
