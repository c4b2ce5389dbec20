"""The scaled utility of validation episodes, and the band around its curve."""

import numpy as np

from steelyard.pareto.confidence import compute_interval


def estimate_ranges(corner_totals: np.ndarray, snapshot_totals: np.ndarray) -> np.ndarray:
    """How far actions move each objective's total, without what depends only on the seed.

    `corner_totals` (weights, m) share one seed, and each episode of `snapshot_totals`
    (points, episodes, m) has one seed for all points.
    """
    return np.maximum(np.ptp(corner_totals, axis=0), np.ptp(snapshot_totals, axis=0).mean(axis=0))


def compute_prices(weights: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Each row of `weights`, scaled so that a gain of `ranges` has a utility of 1.

    A row that weighs only objectives without a range is left as it is.
    """
    full_gains = weights @ ranges
    return weights / np.where(full_gains > 0, full_gains, 1)[:, None]


def compute_paired_band(utilities: np.ndarray) -> np.ndarray:
    """A 95% interval for comparing the row means of (points, episodes), as (points, 2).

    Subtracting each episode's median removes the spread between seeds and between weights. The
    mean would pass the variance of the early, erratic policies on to every other point.
    """
    medians = np.median(utilities, axis=0)
    return compute_interval((utilities - medians).T) + medians.mean()
