"""Aggregates over seeds, with percentile bootstrap confidence intervals.

Importing scipy.stats is slow and worker processes do not need it, so it is imported on use.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_RESAMPLE_COUNT = 2_000
_RESAMPLE_BATCH_SIZE = 200


def compute_interquartile_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean without the lowest and the highest quarter (Agarwal et al., 2021)."""
    import scipy.stats

    return scipy.stats.trim_mean(values, 0.25, axis=axis)


STATISTICS: dict[str, Callable[..., np.ndarray]] = {
    "median": np.median,
    "interquartile mean": compute_interquartile_mean,
    "mean": np.mean,
}


class Estimate(NamedTuple):
    """A statistic and the bounds of its 95% confidence interval, which are NaN for one seed."""

    value: Any
    low: Any
    high: Any

    def to_text(self, format_spec: str = ".4g") -> str:
        if np.isnan(self.value):
            return ""
        value, low, high = (format(number, format_spec) for number in self)
        return value if np.isnan(self.low) else f"{value} [{low}, {high}]"


def compute_estimate(values: Any, statistic: str = "median") -> Estimate:
    """Aggregates `values` over axis 0, the seeds. With no seeds the estimate is NaN."""
    samples, aggregate = np.asarray(values, np.float64), STATISTICS[statistic]
    low = high = np.full(samples.shape[1:], np.nan)
    value = aggregate(samples, axis=0) if len(samples) else low
    if len(samples) > 1:
        import scipy.stats

        # A NaN sample means that the quantity is undefined, so a NaN interval is expected.
        with warnings.catch_warnings(action="ignore", category=scipy.stats.DegenerateDataWarning):
            low, high = scipy.stats.bootstrap(
                [samples],
                aggregate,
                n_resamples=_RESAMPLE_COUNT,
                batch=_RESAMPLE_BATCH_SIZE,
                method="percentile",
                rng=0,
            ).confidence_interval
    numbers = (value, low, high)
    return Estimate(*(map(float, numbers) if samples.ndim == 1 else numbers))
