"""Estimates of each row's distribution, updated with the episodes that `pick` runs.

All arrays have the columns of `Constraints`, in which more is better.
"""

from typing import NamedTuple

import numpy as np

from steelyard.pareto.confidence import (
    compute_bernstein_margin,
    compute_binomial_lower_bound,
    compute_mean,
    compute_test_risk,
)
from steelyard.pareto.geometry import RESOLUTION, compute_ranges, validate_points
from steelyard.pareto.selection.limits import Constraints
from steelyard.pareto.totals import apply_signs_to_intervals, interpolate_fraction_below
from steelyard.pareto.view import FrontView

SELECTION_Z_SCORE = 3.0
"""Confidence bounds' width in standard errors; above 2, since the best of many rows is selected."""
MIN_ROWS_FOR_STD = 8


class Mixture(NamedTuple):
    """Rows of a front, and the probability of each. Leading axes hold several mixtures."""

    rows: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def from_row(cls, row: int | np.ndarray) -> Mixture:
        rows = np.asarray(row)[..., None]
        return cls(rows, np.ones(rows.shape))

    def average(self, values: np.ndarray) -> np.ndarray:
        """The expectation of `values`, which has one entry for each of `rows`."""
        return (self.probabilities[..., None] * values).sum(axis=-2)

    def compute_margin(
        self,
        means: np.ndarray,
        stds: np.ndarray,
        minimums: np.ndarray,
        episode_count: int,
        constraints: Constraints,
    ) -> np.ndarray:
        """How far the mean must exceed a lower bound. Includes the variance between `rows`."""
        mean, bound_count = self.average(means), len(constraints)
        variance = self.average(stds**2 + (means - mean[..., None, :]) ** 2)
        downside = np.maximum(mean - minimums.min(axis=-2), 0)
        margin = compute_bernstein_margin(np.sqrt(variance), downside, episode_count, bound_count)
        rates = mean[..., constraints.probability_columns]
        bounds = compute_binomial_lower_bound(rates, episode_count, compute_test_risk(bound_count))
        margin[..., constraints.probability_columns] = rates - bounds
        return margin


def summarize_samples(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, standard deviation and minimum of (episodes, columns)."""
    minimum = samples.min(axis=0)
    return compute_mean(samples), (samples - minimum).std(axis=0, ddof=1), minimum


def estimate_limit_probabilities(view: FrontView, constraints: Constraints) -> np.ndarray:
    """The fraction of each row's episodes within each probability limit, from its quantiles.

    Without quantiles, as for discounted sums, the distribution is taken to be normal.
    """
    from scipy.special import ndtr

    indices, thresholds = constraints.probability_objectives, constraints.thresholds
    if view.quantiles is not None:
        quantiles = apply_signs_to_intervals(view.quantiles, view.signs)[:, indices]
        return 1 - interpolate_fraction_below(quantiles, thresholds)
    slack, stds = view.values[:, indices] - thresholds, view.stds[:, indices]
    return np.where(stds > 0, ndtr(slack / np.where(stds > 0, stds, 1)), slack >= 0)


class RowEstimates:
    """Initialized from `view`. A row's first new episodes replace its selection-biased values."""

    def __init__(
        self,
        view: FrontView,
        episode_counts: np.ndarray,
        constraints: Constraints,
        confirmation_size: int,
    ) -> None:
        self._constraints = constraints
        self.confirmation_size = confirmation_size
        """The sample size for which margins are predicted."""
        rates = estimate_limit_probabilities(view, constraints)
        self.means = np.hstack([view.values, rates])
        self.counts = np.maximum(episode_counts, 1)
        self.stds = np.hstack([np.nan_to_num(view.stds), np.sqrt(rates * (1 - rates))])
        self.minimums = self.means - SELECTION_Z_SCORE * self.stds
        self.ranges = compute_ranges(self.means)
        self.sampled_counts = np.zeros(len(self.means), np.int64)
        self.has_unknown_std = np.isnan(view.stds).any(axis=1)
        """These rows use the median standard deviation of the sampled rows."""
        self.similar_counts = np.zeros(len(self.means), np.int64)
        """For each row, the number of sampled rows within two standard errors on the front."""
        self._front_means = self.means.copy()
        self._front_errors = self.stds / np.sqrt(self.counts)[:, None]
        self._samples: dict[int, np.ndarray] = {}

    def add_samples(self, row: int, new_samples: np.ndarray) -> None:
        new_samples = validate_points(new_samples)
        if row not in self._samples:
            means, errors = self._front_means, self._front_errors
            tolerance = 2 * np.hypot(errors, errors[row]) + RESOLUTION * self.ranges
            self.similar_counts += (abs(means - means[row]) <= tolerance).all(axis=1)
        samples = self._samples[row] = np.vstack(
            [self._samples.get(row, new_samples[:0]), new_samples]
        )
        self.means[row], self.stds[row], self.minimums[row] = summarize_samples(samples)
        self.counts[row] = self.sampled_counts[row] = len(samples)
        is_unknown = self.has_unknown_std
        is_unknown[row] = False
        self.stds[is_unknown] = np.median(self.stds[self.sampled_counts > 0], axis=0)
        self.minimums[is_unknown] = (
            self.means[is_unknown] - SELECTION_Z_SCORE * self.stds[is_unknown]
        )

    def compute_lower_bounds(self, z_score: float) -> np.ndarray:
        """Lower confidence bounds on the means; optimistic for a negative `z_score`."""
        return self.means - z_score * self.stds / np.sqrt(self.counts)[:, None]

    def compute_upper_bounds(self) -> np.ndarray:
        """Upper confidence bounds on the means."""
        # A small sample can have zero variance, so unsampled rows use the maximum std.
        max_std = self.stds.max(axis=0)
        if self.has_unknown_std.any() and len(self._samples) < MIN_ROWS_FOR_STD:
            max_std = np.maximum(max_std, compute_ranges(self.means))
        stds = np.where(self.sampled_counts[:, None] > 0, self.stds, max_std)
        return self.means + SELECTION_Z_SCORE * stds / np.sqrt(self.counts)[:, None]

    def predict_margin(self, mixture: Mixture) -> np.ndarray:
        """The margin that a confirmation sample is expected to need."""
        rows = mixture.rows
        statistics = (self.means[rows], self.stds[rows], self.minimums[rows])
        return mixture.compute_margin(*statistics, self.confirmation_size, self._constraints)

    def predict_row_margins(self) -> np.ndarray:
        return self.predict_margin(Mixture.from_row(np.arange(len(self.means))))
