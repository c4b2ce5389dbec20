import numpy as np
import pytest

from steelyard.experiments.statistics import (
    STATISTICS,
    compute_estimate,
    compute_interquartile_mean,
)


def test_the_interquartile_mean_drops_a_quarter_at_each_end_rounded_down():
    assert compute_interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -100])) == 3.5
    assert compute_interquartile_mean(np.array([0, 1, 2, 3, 4, 10, 100])) == 4


@pytest.mark.parametrize("statistic", STATISTICS)
def test_intervals_match_a_naive_percentile_bootstrap_and_are_reproducible(statistic):
    rng = np.random.default_rng(1)
    values = rng.normal(size=40)
    resampled = STATISTICS[statistic](rng.choice(values, (20_000, 40)), axis=1)
    estimate = compute_estimate(values, statistic)
    assert estimate.value == STATISTICS[statistic](values)
    assert estimate[1:] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=0.03)
    assert compute_estimate(values, statistic) == estimate


def test_an_interval_needs_two_seeds():
    assert compute_estimate([]).to_text() == ""
    assert compute_estimate([7.0]).to_text() == "7"
    assert compute_estimate([7.0, 7.0]).to_text() == "7 [7, 7]"
    assert compute_estimate([1, 2]).to_text(".1f") == "1.5 [1.0, 2.0]"


@pytest.mark.filterwarnings("error")
def test_curves_are_aggregated_pointwise_and_propagate_nan():
    estimate = compute_estimate([[1, 10, np.nan], [2, 20, np.nan], [9, 90, 1]])
    np.testing.assert_equal(tuple(estimate), ([2, 20, np.nan], [1, 10, np.nan], [9, 90, np.nan]))
    np.testing.assert_equal(tuple(compute_estimate([[1, 2]])), ([1, 2], [np.nan] * 2, [np.nan] * 2))
