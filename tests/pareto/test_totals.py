import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steelyard.pareto.episodes import EpisodeBatch
from steelyard.pareto.totals import (
    QUANTILE_LEVELS,
    find_full_length,
    find_horizon,
    interpolate_fraction_below,
    summarize_totals,
)
from tests.pareto.point_sets import few_examples


def make_batch(lengths, is_terminated=True, is_incomplete=False, sums=None):
    lengths = np.array(lengths)
    sums = np.zeros((len(lengths), 2)) if sums is None else np.array(sums, float)
    incomplete, terminated = (np.resize(x, len(lengths)) for x in (is_incomplete, is_terminated))
    return EpisodeBatch(sums / 2, sums, lengths, incomplete, lengths, terminated)


def test_a_summary_is_in_the_users_sign():
    batch = make_batch([2, 3, 10], [True, False, True], sums=[[1, -10], [2, -20], [3, -30]])
    summary = summarize_totals(batch, np.array([1, -1]), 10)
    assert (summary.mean.tolist(), summary.std.tolist()) == ([2, 20], pytest.approx([1, 10]))
    # Student's t for 2 degrees of freedom is 4.303, and the standard error is 10 / √3.
    assert summary.interval[1] == pytest.approx([20 - 24.84, 20 + 24.84], abs=0.01)
    assert summary.quantiles[1, [0, 4, 5, -1]].tolist() == [10, 15, 20, 30]
    assert (summary.length, summary.early_termination_rate) == (5, 1 / 3)


@pytest.mark.parametrize(
    ("lengths", "time_limit", "expected"),
    [([3, 8], 100, 100), ([3, 8], None, 8), ([24, 24], 100, 24), ([24, 24], None, 24)],
)
def test_the_full_length_is_the_time_limit_unless_all_lengths_agree(lengths, time_limit, expected):
    assert find_full_length([make_batch([length]) for length in lengths], time_limit) == expected


def test_the_horizon_counts_only_episodes_that_the_evaluator_stopped():
    assert find_horizon([make_batch([5, 7])]) is None
    assert find_horizon([make_batch([5, 900], is_incomplete=[False, True])]) == 900


@few_examples
@given(st.floats(-1, 2))
def test_the_interpolated_fraction_is_exact_for_a_uniform_distribution(threshold):
    fraction = interpolate_fraction_below(QUANTILE_LEVELS[None], np.array([threshold]))
    assert fraction == pytest.approx([np.clip(threshold, 0, 1)])


def test_a_constant_total_is_not_below_itself():
    quantiles = np.full((3, len(QUANTILE_LEVELS)), 5.0)
    assert interpolate_fraction_below(quantiles, np.array([4, 5, 6])).tolist() == [0, 0, 1]
