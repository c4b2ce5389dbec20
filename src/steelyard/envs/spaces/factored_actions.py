"""Maps an agent's vector in [-1, 1] to a Dict, a Tuple, or a space too large to enumerate."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from steelyard.envs.spaces.actions import (
    CATEGORICAL_SPACES,
    MAX_ACTIONS,
    ContinuousActions,
    get_component_counts,
    is_bounded,
    parse_component_mask,
)
from steelyard.envs.spaces.observations import list_subspaces
from steelyard.errors import SteelyardError

MAX_LOGITS = 2**20
"""Limits the categorical components times their largest number of values."""


class ActionPart(NamedTuple):
    """A leaf of the action space. A space that is neither a Dict nor a Tuple is its only part."""

    path: tuple[Any, ...]
    space: Any

    @property
    def label(self) -> str:
        return "action" + "".join(f"[{key!r}]" for key in self.path)

    def get_value(self, element: Any) -> Any:
        return functools.reduce(operator.getitem, self.path, element)


def find_parts(space: Space, path: tuple[Any, ...] = ()) -> Iterator[ActionPart]:
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        for key, subspace in list_subspaces(space):
            yield from find_parts(subspace, (*path, key))
    else:
        yield ActionPart(path, space)


class FactoredActions:
    """The vector holds the components of all Box parts, and then all categorical components.

    A categorical component with n values divides [-1, 1] into n bins. A mask concatenates one flag
    for each value of each categorical component.
    """

    count = 0

    def __init__(self, space: Space) -> None:
        self.space, self._parts = space, list(find_parts(space))
        for part in self._parts:
            _validate_part(part)
        self.size = sum(math.prod(part.space.shape) for part in self._parts)
        if self.size > MAX_ACTIONS:
            raise SteelyardError(
                f"An action in {space!s:.300} has {self.size:,} components. "
                f"Use from 1 to {MAX_ACTIONS:,}."
            )
        self._box_decoders: list[ContinuousActions | None] = []
        self._slices: list[slice] = []
        """Each part's range among the continuous components, or among the categorical ones."""
        self._continuous_size, counts, starts = 0, list[int](), list[int]()
        for _, subspace in self._parts:
            size = math.prod(subspace.shape)
            if isinstance(subspace, spaces.Box):
                self._box_decoders.append(ContinuousActions(subspace))
                self._slices.append(slice(self._continuous_size, self._continuous_size + size))
                self._continuous_size += size
            else:
                self._box_decoders.append(None)
                self._slices.append(slice(len(counts), len(counts) + size))
                counts += get_component_counts(subspace)
                starts += np.resize(getattr(subspace, "start", 0), size).tolist()
        largest_count = max(counts, default=1)
        if largest_count > MAX_ACTIONS or len(counts) * largest_count > MAX_LOGITS:
            raise SteelyardError(
                f"An action in {space!s:.300} has {len(counts):,} discrete components with up to "
                f"{largest_count:,} values. The limits are {MAX_ACTIONS:,} values, and "
                f"{MAX_LOGITS:,} for the product of both numbers. Use an integer Box for the "
                "largest components."
            )
        self.category_counts = tuple(counts)
        self._counts, self._starts = np.array(counts, np.int32), np.array(starts, np.int64)
        self._mask_offsets = self._counts.cumsum() - self._counts
        # One row for each component, padded with its last value, which never changes an argmax.
        self._value_table = np.minimum(np.arange(largest_count), self._counts[:, None] - 1)
        self._mask_indices = self._mask_offsets[:, None] + self._value_table

    def to_part_values(self, action: Any) -> list[Any]:
        """One array for each part. Takes NumPy or JAX arrays, batched or not."""
        values = self._to_categories(action) + self._starts
        return [
            decoder.to_env_action(action[..., columns])
            if decoder
            else values[..., columns].reshape(action.shape[:-1] + part.space.shape)
            for part, decoder, columns in zip(
                self._parts, self._box_decoders, self._slices, strict=True
            )
        ]

    def to_space_elements(self, actions: np.ndarray) -> list[Any]:
        return _assemble_elements(self.space, iter(self.to_part_values(actions)))

    @property
    def zero_action(self) -> np.ndarray:
        """The action whose components are nearest to 0 in the environment's units."""
        values = [decoder.zero_action for decoder in self._box_decoders if decoder]
        categories = np.clip(-self._starts, 0, self._counts - 1)
        return np.concatenate([*values, self._to_bin_centers(categories)])

    def center_in_bins(self, actions: np.ndarray) -> np.ndarray:
        """Equivalent actions, with each categorical component at the center of its bin."""
        return self._replace_categories(actions, self._to_categories(actions))

    def parse_mask(self, mask: Any) -> np.ndarray:
        """From a mask with the structure of the space, or from the concatenated flags."""
        return _parse_nested_mask(self.space, mask)

    def has_allowed_action(self, mask: np.ndarray) -> bool:
        return bool(mask[self._mask_indices].any(axis=1).all())

    def is_allowed(self, element: Any, mask: np.ndarray) -> bool:
        """Whether `mask` allows this element of the action space."""
        values = [
            np.ravel(part.get_value(element)).astype(np.int64)
            for part in self._parts
            if not isinstance(part.space, spaces.Box)
        ]
        return bool(mask[self._mask_offsets + np.concatenate(values) - self._starts].all())

    def find_nearest_allowed(self, action: np.ndarray, mask: np.ndarray) -> np.ndarray:
        distances = np.abs(self._value_table - self._to_categories(action)[:, None])
        categories = np.where(mask[self._mask_indices], distances, np.inf).argmin(axis=1)
        return self._replace_categories(action, categories)

    def sample_allowed(self, mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A uniformly distributed action among those that `mask` allows."""
        scores = np.where(mask, generator.random(len(mask)), -1)
        categories = scores[self._mask_indices].argmax(axis=1)
        return self._replace_categories(generator.uniform(-1, 1, self.size), categories)

    def _to_categories(self, action: Any) -> Any:
        positions = (action[..., self._continuous_size :] + 1) * (self._counts / 2)
        return positions.clip(0, self._counts - 1).astype(np.int32)

    def _to_bin_centers(self, categories: np.ndarray) -> np.ndarray:
        return (2 * categories + 1) / self._counts - 1

    def _replace_categories(self, action: np.ndarray, categories: np.ndarray) -> np.ndarray:
        values = action[..., : self._continuous_size]
        return np.concatenate([values, self._to_bin_centers(categories)], axis=-1)


def _validate_part(part: ActionPart) -> None:
    space = part.space
    if not isinstance(space, spaces.Box | CATEGORICAL_SPACES) or not math.prod(space.shape or ()):
        raise SteelyardError(
            f"No agent can act in {space!s:.300}, the space of {part.label}. Use a non-empty Box, "
            "Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them; "
            "gymnasium.wrappers.TransformAction can convert other spaces."
        )
    if isinstance(space, spaces.Box) and not is_bounded(space):
        raise SteelyardError(
            f"The space of {part.label}, {space!s:.300}, is unbounded, so there is no range to "
            "explore. Give it finite bounds, in the environment or with "
            "gymnasium.wrappers.TransformAction."
        )


def _assemble_elements(space: Any, part_values: Iterator[np.ndarray]) -> list[Any]:
    """One element of `space` for each row. Consumes one batch for each part of `space`."""
    if isinstance(space, spaces.Dict):
        keys = tuple(space.spaces)
        columns = [_assemble_elements(subspace, part_values) for subspace in space.spaces.values()]
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        columns = [_assemble_elements(subspace, part_values) for subspace in space.spaces]
        return list(zip(*columns, strict=True))
    if isinstance(space, spaces.Discrete):
        return list(next(part_values).tolist())
    values = next(part_values).astype(space.dtype)
    return [values[row, ...] for row in range(len(values))]


def _parse_nested_mask(space: Any, mask: Any) -> np.ndarray:
    """None allows every value of `space`."""
    if isinstance(space, spaces.Box):
        if mask is not None:
            raise ValueError("the mask of a Box part must be None")
        return np.zeros(0, bool)
    if mask is not None and isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        if unknown_keys := [key for key in mask if key not in space.spaces]:
            raise ValueError(f"the action space has no parts named {unknown_keys}")
        return np.concatenate([_parse_nested_mask(x, mask.get(key)) for key, x in space.items()])
    if isinstance(space, spaces.Tuple) and _is_nested_sequence(mask):
        if len(mask) != len(space):
            raise ValueError(f"it has {len(mask)} entries for a Tuple of {len(space)} parts")
        return np.concatenate(list(map(_parse_nested_mask, space.spaces, mask, strict=True)))
    counts = [
        count
        for part in find_parts(space)
        if not isinstance(part.space, spaces.Box)
        for count in get_component_counts(part.space)
    ]
    if mask is None:
        return np.ones(sum(counts), bool)
    return parse_component_mask(mask, np.array(counts), isinstance(space, spaces.MultiBinary))


def _is_nested_sequence(mask: Any) -> bool:
    return isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))
