"""Paired comparisons of a policy with a baseline. In all the arrays here, more is better."""

from typing import NamedTuple, Self

import numpy as np

from steelyard.pareto.baseline import Relation
from steelyard.pareto.confidence import compute_interval, compute_mean, compute_standard_error
from steelyard.pareto.geometry import RESOLUTION

# Utilities are in scaled units, in which an objective's range is 1.
NEGLIGIBLE_GAIN = 1e-4
MATERIAL_GAIN = 0.03
MIN_WEIGHT_FRACTION = 0.1
"""A baseline that is materially better for this fraction of the weights is not outperformed."""
MIN_PAIRS = 3
MAX_TIE_GAIN = 0.01
"""A gain below this and below its standard error is a tie."""


class UtilityGain(NamedTuple):
    """The policy's scaled utility minus a baseline's, averaged over weights."""

    mean: float
    low: float
    high: float
    is_outperformed: bool | None

    @classmethod
    def from_pairs(cls, gains: np.ndarray) -> Self:
        """`gains` holds at least `MIN_PAIRS` independent samples."""
        mean, (low, high) = gains.mean().item(), compute_interval(gains[:, None])[0].tolist()
        noise = min(compute_standard_error(gains[:, None])[0], MAX_TIE_GAIN)
        if mean <= NEGLIGIBLE_GAIN + noise:
            return cls(mean, low, high, False)
        return cls(mean, low, high, True if low > 0 else None)

    @classmethod
    def from_displayed_rows(cls, gains: np.ndarray) -> Self:
        """For too few pairs. These `gains` share seeds and favor the policy: only a loss counts."""
        mean = gains.mean().item()
        is_no_better = mean < -MATERIAL_GAIN or gains.max() <= NEGLIGIBLE_GAIN
        return cls(mean, np.nan, np.nan, False if is_no_better else None)


class PairedDifferences(NamedTuple):
    """The totals of k points of the policy minus a baseline's."""

    means: np.ndarray
    """(k, m)."""
    intervals: np.ndarray
    """(k, m, 2); NaN where unknown."""
    samples: np.ndarray
    """(k, seeds, m)."""

    @classmethod
    def from_totals(cls, policy_totals: np.ndarray, baseline_totals: np.ndarray) -> Self:
        """The arguments, (k, seeds, m) and (seeds, m), have the same seeds."""
        samples = policy_totals - baseline_totals
        samples[np.abs(samples) <= RESOLUTION * np.abs(baseline_totals)] = 0
        return cls(compute_mean(samples), compute_interval(samples), samples)

    def classify_points(self) -> tuple[Relation, ...]:
        return tuple(_classify_point(*interval.T) for interval in self.intervals)


def _classify_point(low: np.ndarray, high: np.ndarray) -> Relation:
    is_better, is_worse = (low > 0).any(), (high < 0).any()
    if is_better and is_worse:
        return "trade_off"
    if is_better and (low >= 0).all():
        return "dominates"
    return "dominated" if is_worse and (high <= 0).all() else "undecided"


def compute_clear_deficits(samples: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """For each row of `prices`, by how much the baseline's utility exceeds that of every point.

    `samples` are paired differences, (k, seeds, m). The result is 0 unless the 95% interval of
    every point's difference is below zero.
    """
    best_means, is_clear = np.full(len(prices), -np.inf), np.ones(len(prices), bool)
    for point_samples in samples:
        gains = point_samples @ prices.T
        best_means = np.maximum(best_means, gains.mean(axis=0))
        is_clear &= compute_interval(gains)[:, 1] < 0
    return np.where(is_clear, -best_means, 0)


def is_beyond_front(deficits: np.ndarray) -> bool:
    """Whether the baseline is materially better for a real part of the weights."""
    return bool((deficits > MATERIAL_GAIN).mean() >= MIN_WEIGHT_FRACTION)
