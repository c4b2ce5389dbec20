"""Weight schedules. A training episode's weights are fixed when it starts."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.preferences.weights import bias_toward_corners, parse_weights

MAX_INLINE_ROWS = 100
"""A longer table is stored as arrays, and its JSON contains only a digest."""


class Schedule(ABC):
    """A stateless map from an episode's start index to its weights."""

    index_unit: ClassVar[Literal["step", "episode"]] = "step"
    """What an index counts: the steps, or the episodes, before an episode starts."""
    is_scaled: ClassVar[bool] = False
    """Whether the weights apply to rewards divided by the return scale, or to raw rewards."""

    @abstractmethod
    def get_weights(self, indices: np.ndarray) -> np.ndarray:
        """Float32 weights, one row per index. Each row is independent of the other indices."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The data that must be stored beside `to_json()`, because it is too large for JSON."""
        return {}


@dataclass(frozen=True)
class RandomSchedule(Schedule):
    """An independent sample for every episode, indexed by the episode's first step."""

    objective_count: int
    seed: int
    is_scaled = True

    def get_weights(self, indices: np.ndarray) -> np.ndarray:
        weights = _sample_dirichlet(indices, self.objective_count, self.seed)
        uniform_samples = _sample_dirichlet(indices, 2, self.seed + 1)[:, 0]
        return bias_toward_corners(weights, uniform_samples).astype(np.float32)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "random"}


@dataclass(frozen=True)
class SparseSchedule(Schedule):
    """A new uniform sample every `period` steps (Abels et al. 2019)."""

    objective_count: int
    seed: int
    period: int = 50_000

    def get_weights(self, indices: np.ndarray) -> np.ndarray:
        phases = np.asarray(indices, np.int64) // self.period
        return _sample_dirichlet(phases, self.objective_count, self.seed).astype(np.float32)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "sparse", "period": self.period}


@dataclass(frozen=True)
class RegularSchedule(Schedule):
    """Linear interpolation to a new uniform sample every `period` episodes (Abels et al. 2019)."""

    objective_count: int
    seed: int
    period: int = 10
    index_unit = "episode"

    def get_weights(self, indices: np.ndarray) -> np.ndarray:
        phases, offsets = np.divmod(np.asarray(indices, np.int64), self.period)
        start = _sample_dirichlet(phases, self.objective_count, self.seed)
        end = _sample_dirichlet(phases + 1, self.objective_count, self.seed)
        return (start + (end - start) * (offsets / self.period)[:, None]).astype(np.float32)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "regular", "period": self.period}


@dataclass(frozen=True, eq=False)
class PiecewiseConstantSchedule(Schedule):
    """`weights[i]` applies from `steps[i]` until `steps[i + 1]`. Fixed weights are one row."""

    steps: np.ndarray
    weights: np.ndarray

    def get_weights(self, indices: np.ndarray) -> np.ndarray:
        return self.weights[np.searchsorted(self.steps, indices, side="right") - 1]

    def to_json(self) -> dict[str, Any]:
        kind = "fixed" if len(self.steps) == 1 else "piecewise_constant"
        if len(self.steps) <= MAX_INLINE_ROWS:
            return {"kind": kind, "steps": self.steps.tolist(), "weights": self.weights.tolist()}
        digest = hashlib.sha256(np.ascontiguousarray(self.steps, "<i8"))
        digest.update(np.ascontiguousarray(self.weights, "<f4"))
        return {"kind": kind, "row_count": len(self.steps), "sha256": digest.hexdigest()}

    def to_arrays(self) -> dict[str, np.ndarray]:
        if len(self.steps) <= MAX_INLINE_ROWS:
            return {}
        return {"steps": self.steps, "weights": self.weights}


@dataclass(frozen=True)
class FunctionSchedule(Schedule):
    """Calls the user's `function(step)` once for each distinct step."""

    function: Callable[[int], Any]
    objectives: tuple[str, ...]

    def get_weights(self, indices: np.ndarray) -> np.ndarray:
        steps, inverse_indices = np.unique(indices, return_inverse=True)
        rows = np.empty((len(steps), len(self.objectives)), np.float32)
        for row, step in enumerate(steps.tolist()):
            weights = self.function(step)
            try:
                rows[row] = parse_weights(weights, self.objectives)
            except SteelyardError as error:
                raise SteelyardError(f"The weights function, at step {step}: {error}") from None
        return rows[inverse_indices]

    def to_json(self) -> dict[str, Any]:
        return {"kind": "function", "label": getattr(self.function, "__name__", "function")}


def _sample_dirichlet(indices: np.ndarray, size: int, seed: int) -> np.ndarray:
    """A Dirichlet(1, …, 1) sample of `size` components for each index.

    Uses SplitMix64, since it can be evaluated at an array of arbitrary counters, which NumPy's
    generators cannot.
    """
    state = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    counters = np.asarray(indices, np.uint64)[:, None] * size + np.arange(size, dtype=np.uint64)
    bits: np.ndarray = state + counters * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    uniform = (((bits ^ (bits >> 31)) >> 12) + 0.5) / 2**52
    exponentials = -np.log(uniform)
    return exponentials / exponentials.sum(axis=1, keepdims=True)
