import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.preprocessing.running_statistics import RunningStatistics

update_statistics = jax.jit(RunningStatistics.update)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 1e6]), st.sampled_from([1, 1e3]))
def test_masked_updates_match_numpy(seed, mean, std):
    rng = np.random.default_rng(seed)
    batches = np.float32(mean + std * rng.normal(size=(20, 8, 2)))
    masks = rng.random((20, 8)) < 0.5
    masks[0] = False
    statistics = RunningStatistics.create_empty(2)
    for batch, mask in zip(batches, masks, strict=True):
        statistics = update_statistics(statistics, batch, mask)
    samples = np.float64(batches[masks])
    np.testing.assert_allclose(statistics.mean, samples.mean(0), rtol=1e-7, atol=1e-3 * std)
    np.testing.assert_allclose(statistics.variance, samples.var(0), rtol=1e-3)
    value_range = statistics.shifted_max - statistics.shifted_min
    np.testing.assert_allclose(value_range, np.ptp(samples, axis=0), rtol=1e-5)


def test_scale_is_one_for_a_constant_and_bounds_the_z_score_of_an_outlier():
    samples = np.float32([[5, 0]] * 999 + [[5, 16]])
    statistics = update_statistics(RunningStatistics.create_empty(2), samples)
    np.testing.assert_allclose(statistics.scale, [1, 2])


def test_decay_shrinks_the_count_and_the_range_around_the_mean():
    statistics = RunningStatistics(*np.float32([8, 100, 2, 9, -2, 10])).decay(0.5)
    assert statistics == (4, 100, 2, 9, 0, 6)
