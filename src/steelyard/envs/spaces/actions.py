"""Maps an agent's action, a zero-based index or a vector in [-1, 1], to the action space."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from steelyard.errors import SteelyardError

MAX_ACTIONS = 2**16
MAX_BOUND = 1e30
"""A larger magnitude, such as the float32 maximum, is treated as unbounded."""
CATEGORICAL_SPACES = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


class DiscreteActions:
    """Enumerates the combinations of a discrete space's components, in row-major order."""

    size = 0

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        self.space = space
        self._shape = space.shape or ()
        if not can_enumerate(space):
            raise SteelyardError(
                f"The action space {space!s:.300} has more than {MAX_ACTIONS:,} different actions, "
                "which is the limit. Reduce it, or use a Box and round in the environment."
            )
        counts = get_component_counts(space)
        self.count = math.prod(counts)
        self.category_counts = () if isinstance(space, spaces.Discrete) else counts
        self._counts = np.array(counts, np.int32)
        self._starts = np.resize(getattr(space, "start", 0), len(counts)).astype(np.int64)
        self._strides = (self.count // self._counts.cumprod()).astype(np.int32)

    def to_env_action(self, action: Any) -> Any:
        if isinstance(self.space, spaces.Discrete):
            return action + self._starts[0]
        return (self._unravel_index(action) + self._starts).reshape(action.shape + self._shape)

    def to_space_elements(self, actions: np.ndarray) -> list[Any]:
        if isinstance(self.space, spaces.Discrete):
            start = int(self.space.start)
            return [action + start for action in actions.tolist()]
        return list(self.to_env_action(actions).astype(self.space.dtype))

    def parse_mask(self, mask: Any) -> np.ndarray:
        """One boolean per action, from a joint or a per-component mask."""
        flags, counts = _flatten_mask(mask), self._counts
        is_binary = isinstance(self.space, spaces.MultiBinary)
        is_per_component = counts.size > 1 and flags.size == counts.sum()
        if is_binary and flags.size == counts.size:
            is_per_component = True
        elif counts.size > 1 and (shape := _get_table_shape(mask)):
            is_per_component = self._has_row_per_component(shape)
        if not is_per_component:
            return _to_booleans(flags, self.count)
        allowed, offsets = parse_component_mask(mask, counts, is_binary), counts.cumsum() - counts
        return allowed[self._unravel_index(np.arange(self.count)) + offsets].all(axis=1)

    def _has_row_per_component(self, shape: tuple[int, ...]) -> bool:
        """True for a table of padded per-component rows, False for a joint table."""
        counts = self._counts.tolist()
        has_rows = shape[:-1] in ((len(counts),), self._shape) and shape[-1] >= max(counts)
        # Its axes are the components, of which adjacent ones may be merged.
        is_joint = math.prod(shape) == self.count and set(np.cumprod(shape)) <= {
            1,
            *self._counts.cumprod(),
        }
        is_unpadded = has_rows and math.prod(shape) == sum(counts)
        if has_rows == is_joint and not is_unpadded:
            raise ValueError(
                f"a table of shape {shape} is ambiguous. Pass a tuple with one unpadded mask for "
                "each component, or a flat array with a flag for each combination"
            )
        return has_rows

    def _unravel_index(self, action: Any) -> Any:
        return action[..., None] // self._strides % self._counts


class ContinuousActions:
    """Maps [-1, 1] affinely to a Box."""

    count = 0
    category_counts = ()

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        self.size = math.prod(space.shape)
        self._low, self._high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        if not 0 < self.size <= MAX_ACTIONS:
            raise SteelyardError(
                f"An action in {space!s:.300} has {self.size:,} components. "
                f"Use from 1 to {MAX_ACTIONS:,}."
            )
        if not is_bounded(space):
            raise SteelyardError(
                f"The action space {space!s:.300} is unbounded, so there is no range to explore. "
                "Bound it with a function that wraps your environment:\n"
                "    def make(): return gymnasium.wrappers.TransformAction("
                f"ENV, lambda action: action, gymnasium.spaces.Box(LOW, HIGH, {space.shape}))\n"
                "Then train on `make`; on the command line, that is your_file.py:make."
            )
        self._is_integer = not np.issubdtype(space.low.dtype, np.floating)
        self._center = (self._high + self._low) / 2
        # The extra 0.5 gives the bounds the same probability as other integers after rounding.
        self._half_range = (self._high - self._low) / 2 + (0.5 if self._is_integer else 0)

    @property
    def zero_action(self) -> np.ndarray:
        """The action whose components are nearest to 0 in the environment's units."""
        return self.to_agent_action(0)

    def to_agent_action(self, values: Any) -> np.ndarray:
        """The inverse of `to_env_action`, for one action."""
        half_range = np.where(self._half_range > 0, self._half_range, 1)
        return np.clip((np.ravel(values) - self._center) / half_range, -1, 1)

    def to_env_action(self, action: Any) -> Any:
        values = action * self._half_range + self._center
        if self._is_integer:
            values = values.round()
        return values.clip(self._low, self._high).reshape(action.shape[:-1] + self.space.shape)

    def to_space_elements(self, actions: np.ndarray) -> Any:
        values = self.to_env_action(actions).astype(self.space.dtype)
        # Indexing a vector would give NumPy scalars, which are not elements of a Box.
        return values if self.space.shape else [values[row, ...] for row in range(len(values))]


def get_component_counts(space: Any) -> tuple[int, ...]:
    """The number of values of each component of a categorical space, in row-major order."""
    if isinstance(space, spaces.MultiBinary):
        return (2,) * math.prod(space.shape)
    return tuple(np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist())


def can_enumerate(space: Any) -> bool:
    """Whether a categorical space has at most `MAX_ACTIONS` elements."""
    return bool(np.log2(get_component_counts(space)).sum() <= math.log2(MAX_ACTIONS + 0.5))


def is_bounded(space: spaces.Box) -> bool:
    bounds = np.array([space.low, space.high], float)
    return space.is_bounded() and bool(np.abs(bounds).max() <= MAX_BOUND)


def parse_component_mask(mask: Any, counts: np.ndarray, is_binary: bool) -> np.ndarray:
    """One boolean for each value of each component, where `counts` has their numbers of values."""
    flags, shape = _flatten_mask(mask), _get_table_shape(mask)
    if is_binary and flags.size == counts.size:
        # Gymnasium's convention: 0 or 1 fixes a component's value, and 2 allows both.
        flags = np.stack([flags != 1, flags != 0], axis=-1).ravel()
    elif shape and math.prod(shape[:-1]) == counts.size and shape[-1] >= counts.max():
        flags = flags[(np.arange(shape[-1]) < counts[:, None]).ravel()]  # Removes the padding.
    return _to_booleans(flags, counts.sum())


def _to_booleans(flags: np.ndarray, expected_size: int) -> np.ndarray:
    allowed = flags.astype(bool)
    if (allowed != flags).any():
        raise ValueError("it contains values other than 0 and 1")
    if allowed.size != expected_size:
        raise ValueError(f"it has {allowed.size} flags")
    return allowed


def _get_table_shape(mask: Any) -> tuple[int, ...] | None:
    """None for a vector, and for rows of different lengths."""
    try:
        shape = np.shape(mask)
    except ValueError:
        return None
    return shape if math.prod(shape) > max(shape, default=1) else None


def _flatten_mask(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and not np.isscalar(mask[0]):
        return np.concatenate([_flatten_mask(part) for part in mask])
    return np.asarray(mask).ravel()
