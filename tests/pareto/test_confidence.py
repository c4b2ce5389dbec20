import math

import numpy as np
import pytest

from steelyard.pareto import confidence


def test_the_bernstein_margin_matches_known_values():
    # The risk of one test is (0.01 − 0.00044) / 10, so ln(2 / risk) = 7.646.
    margin = confidence.compute_bernstein_margin(np.array([2, 0]), np.array([0, 3]), 2001, 1)
    assert margin == pytest.approx([2 * (2 * 7.646 / 2001) ** 0.5, 7 * 7.646 / 2000], rel=1e-3)


def test_an_interval_is_students_and_is_extended_towards_a_long_tail():
    samples = np.array([[1.0, 0], [2, 0], [3, -3]])
    # t(2) = 4.303; the second column reaches 1 further down than up, and 6 × 1 / 3 = 2.
    expected = [[2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5], [-1 - 4.303 - 2, -1 + 4.303]]
    np.testing.assert_allclose(confidence.compute_interval(samples), expected, atol=1e-3)
    assert np.isnan(confidence.compute_interval(samples[:1])).all()


@pytest.mark.parametrize(
    ("sample", "mean"),
    [
        (lambda rng, shape: rng.normal(size=shape), 0),
        (lambda rng, shape: -rng.lognormal(0, 2, shape), -np.exp(2)),
        (lambda rng, shape: -rng.pareto(1.5, shape), -2),
        (lambda rng, shape: -1.0 * (rng.random(shape) < 0.005), -0.005),
    ],
)
def test_intervals_of_2000_episodes_cover_the_mean(sample, mean):
    low, high = confidence.compute_interval(sample(np.random.default_rng(0), (2000, 500))).T
    assert ((low <= mean) & (mean <= high)).mean() >= 0.93


@pytest.mark.parametrize(
    ("digests", "period"),
    [([1, 2, 1, 2, 1], 2), ([1, 1, 2, 1, 1, 2], 3), ([1, 2, 3, 1, 2], None), ([7, 7, 7, 7], None)],
)
def test_a_period_needs_two_whole_cycles(digests, period):
    assert confidence.find_period(np.array(digests)) == period


def test_a_drift_is_serial_dependence_and_noise_is_not():
    noise = np.random.default_rng(0).lognormal(size=(2000, 50))
    assert not confidence.is_serially_dependent(noise)
    assert not confidence.is_serially_dependent(np.full((2000, 1), 0.1))
    assert confidence.is_serially_dependent(noise[:, :1] + np.linspace(0, 2, 2000)[:, None])


@pytest.mark.parametrize("successes", [1, 45, 50])
def test_the_binomial_bound_leaves_the_risk_in_the_tail(successes):
    (bound,) = confidence.compute_binomial_lower_bound(np.array([successes / 50]), 50, 0.01)
    terms = (math.comb(50, k) * bound**k * (1 - bound) ** (50 - k) for k in range(successes, 51))
    assert sum(terms) == pytest.approx(0.01)
