"""Statistics of episodes' undiscounted totals, in the user's sign and unit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steelyard.pareto import confidence
from steelyard.pareto.episodes import EpisodeBatch

QUANTILE_LEVELS = np.array([0, 1, 5, 10, 25, 50, 75, 90, 95, 99, 100]) / 100


class TotalsSummary(NamedTuple):
    mean: np.ndarray
    interval: np.ndarray
    """The 95% interval of each mean, (m, 2); NaN for a single episode."""
    std: np.ndarray
    """The standard deviation of one episode's totals; NaN for a single episode."""
    quantiles: np.ndarray
    """The `QUANTILE_LEVELS` of one episode's totals, (m, levels)."""
    length: float
    """The mean episode length."""
    early_termination_rate: float


def summarize_totals(batch: EpisodeBatch, signs: np.ndarray, full_length: int) -> TotalsSummary:
    """`batch` has one axis of episodes. `full_length` comes from `find_full_length`."""
    totals = apply_signs(batch.totals, signs)
    return TotalsSummary(
        mean=confidence.compute_mean(totals),
        interval=confidence.compute_interval(totals),
        std=confidence.compute_standard_error(totals) * np.sqrt(len(totals)),
        quantiles=np.quantile(totals, QUANTILE_LEVELS, axis=0).T,
        length=float(batch.lengths.mean()),
        early_termination_rate=float((batch.is_terminated & (batch.lengths < full_length)).mean()),
    )


def summarize_front_rows(
    row_batches: Sequence[EpisodeBatch], signs: np.ndarray, full_length: int
) -> dict[str, Any]:
    """The arguments of `Front` that describe totals, from one batch for each row."""
    summaries = [summarize_totals(batch, signs, full_length) for batch in row_batches]
    return {
        "totals": np.array([summary.mean for summary in summaries]),
        "total_intervals": np.array([summary.interval for summary in summaries]),
        "total_stds": np.array([summary.std for summary in summaries]),
        "total_quantiles": np.array([summary.quantiles for summary in summaries]),
        "lengths": np.array([summary.length for summary in summaries]),
        "early_termination_rates": np.array(
            [summary.early_termination_rate for summary in summaries]
        ),
        "horizon": find_horizon(row_batches),
    }


def find_full_length(batches: Sequence[EpisodeBatch], time_limit: int | None) -> int:
    """The length below which a termination is early: `time_limit`, or else the longest episode.

    Episodes that all have one length have a fixed horizon, even if `time_limit` is above it.
    """
    lengths = np.concatenate([batch.lengths.ravel() for batch in batches])
    return time_limit if time_limit and np.ptp(lengths) else int(lengths.max())


def find_horizon(batches: Sequence[EpisodeBatch]) -> int | None:
    """The fewest steps after which the evaluator stopped an episode; None if all ended."""
    lengths = np.concatenate([batch.lengths[batch.is_incomplete] for batch in batches])
    return int(lengths.min()) if len(lengths) else None


def apply_signs(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Converts between sums of rewards and the user's sign, in either direction."""
    return values * signs + 0.0  # The addition turns -0.0 into 0.0.


def apply_signs_to_intervals(intervals: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """`apply_signs` for (..., m, k) interval ends or quantiles, which stay in ascending order."""
    return np.sort(apply_signs(intervals, signs[:, None]), axis=-1)


def interpolate_fraction_below(quantiles: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The fraction of episodes strictly below `thresholds`, (m,), from (..., m, levels)."""
    below_count = (quantiles < thresholds[:, None]).sum(axis=-1)
    upper = below_count.clip(1, len(QUANTILE_LEVELS) - 1)
    low, high = (
        np.take_along_axis(quantiles, i[..., None], -1)[..., 0] for i in (upper - 1, upper)
    )
    position = np.where(
        high > low, (thresholds - low) / np.where(high > low, high - low, 1), below_count > 0
    )
    return np.interp(upper - 1 + position, np.arange(len(QUANTILE_LEVELS)), QUANTILE_LEVELS)
