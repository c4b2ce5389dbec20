import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.evaluation.validation_scores import (
    compute_paired_band,
    compute_prices,
    estimate_ranges,
)


def test_ranges_exclude_what_only_the_seed_determines():
    corners = np.array([[10.0, 500], [4, 500]])
    # Two points and two episodes. The second objective differs by 1,000 between the seeds.
    snapshots = np.array([[[1.0, 0], [2, 1000]], [[2, 1], [2, 1003]]])
    assert estimate_ranges(corners, snapshots).tolist() == [6, 2]


def test_prices_give_the_ranges_a_utility_of_one():
    prices = compute_prices(np.array([[0.5, 0.5, 0], [0, 0, 1]]), np.array([6.0, 2, 0]))
    assert prices.tolist() == [[0.125, 0.125, 0], [0, 0, 1]]


def test_two_bands_touch_where_the_paired_interval_reaches_zero():
    # The differences 1, 2, 3 have the interval 2 ± 4.303 / √3, and each point takes half of it.
    band = compute_paired_band(np.array([[0.0, 50, 100], [1, 52, 103]]))
    expected = np.array([[50], [52]]) + np.array([-1, 1]) * 1.2421
    assert band == pytest.approx(expected, abs=1e-4)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 10**6))
def test_the_band_ignores_the_spread_between_episodes(seed):
    generator = np.random.default_rng(seed)
    utilities, offsets = generator.normal(size=(5, 12)), 1000 * generator.normal(size=12)
    expected = compute_paired_band(utilities) + offsets.mean()
    assert compute_paired_band(utilities + offsets) == pytest.approx(expected)
