"""A host-side queue of the transitions that a `Learner` has not yet passed to its agent."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from steelyard.errors import SteelyardError
from steelyard.jax_utils.pytrees import from_arrays, to_arrays
from steelyard.types import Transition

_ARRAY_PREFIX = "pending_transitions"


class TransitionQueue:
    """Preallocated, so that one compiled function consumes any number of transitions."""

    def __init__(self, example: Transition, capacity: int) -> None:
        self.count = 0
        self._capacity = capacity
        self._rows = jax.tree.map(lambda row: np.zeros((capacity, *row.shape), row.dtype), example)
        self._columns = jax.tree.leaves(self._rows)

    def append(self, transition: Transition) -> None:
        """Copy `transition` into the queue, broadcasting each leaf to the example's shape."""
        for column, value in zip(self._columns, jax.tree.leaves(transition), strict=True):
            column[self.count] = value
        self.count += 1

    def copy_contents(self) -> tuple[Transition, np.int32]:
        """Return all `capacity` rows and the number of valid ones.

        They are copied because an asynchronous call may read them during the next `append`.
        """
        return jax.tree.map(np.copy, self._rows), np.int32(self.count)

    def clear(self) -> None:
        self.count = 0

    def to_arrays(self) -> dict[str, np.ndarray]:
        return to_arrays(self._view_rows(self.count), _ARRAY_PREFIX)

    def restore_arrays(self, arrays: Mapping[str, np.ndarray], count: int) -> None:
        """Load the `count` transitions that `to_arrays` returned."""
        if count > self._capacity:
            raise SteelyardError(
                f"The stored pending_count={count} exceeds the queue capacity {self._capacity}; "
                "use an intact copy."
            )
        if count:
            rows = self._view_rows(count)
            jax.tree.map(np.copyto, rows, from_arrays(rows, arrays, _ARRAY_PREFIX))
        self.count = count

    def _view_rows(self, count: int) -> Any:
        return jax.tree.map(lambda column: column[:count], self._rows)
