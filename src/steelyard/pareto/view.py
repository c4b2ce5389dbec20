"""A front's estimates of one kind of sum: undiscounted totals, or discounted sums."""

from dataclasses import dataclass

import numpy as np

from steelyard.pareto.geometry import non_dominated, select_distinct
from steelyard.pareto.totals import apply_signs


@dataclass(frozen=True, eq=False, kw_only=True)
class FrontView:
    """One entry for each row of the front, in the user's sign and unit. Unknown values are NaN."""

    is_discounted: bool
    description: str
    """What the sums cover, as a sentence without its final period."""
    signs: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    intervals: np.ndarray
    """The 95% interval of each of `means`, (rows, objectives, 2)."""
    stds: np.ndarray
    """The standard deviation of one episode's sums."""
    quantiles: np.ndarray | None
    selected: np.ndarray | None
    baseline_means: dict[str, np.ndarray]
    reference: np.ndarray | None
    """The reference front, if its discounted returns are comparable with `means`."""

    @property
    def values(self) -> np.ndarray:
        """`means`, with the signs that make more better."""
        return apply_signs(self.means, self.signs)

    @property
    def half_widths(self) -> np.ndarray:
        return compute_half_widths(self.means, self.intervals)

    @property
    def distinct_rows(self) -> np.ndarray:
        return select_distinct(self.values, self.weights)

    @property
    def non_dominated(self) -> np.ndarray:
        if (rows := self.selected) is not None:
            return rows[select_distinct(self.values[rows], self.weights[rows])]
        rows = self.distinct_rows
        return rows[non_dominated(self.values[rows])]


def compute_half_widths(means: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """The distance from each mean to the further end of its interval."""
    return np.abs(intervals - means[..., None]).max(axis=-1)
