import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.preferences.parsing import make_schedule
from steelyard.preferences.serialization import schedule_from_json
from tests.preferences.helpers import OBJECTIVES, get_weights


@pytest.mark.parametrize("spec", [None, "sparse:1"])
def test_sampled_weights_are_independent_and_symmetric(spec):
    rows = get_weights(spec, range(100_000))
    np.testing.assert_allclose(rows.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(rows.mean(axis=0), 1 / 3, atol=0.005)
    assert np.abs(np.corrcoef(rows[:-1].T, rows[1:].T)[:3, 3:]).max() < 0.015


def test_sparse_weights_are_uniform():
    rows = get_weights("sparse:1", range(100_000))
    np.testing.assert_allclose((rows > 0.5).mean(axis=0), 0.25, atol=0.005)


def test_random_weights_are_uniform_samples_raised_to_a_power_from_1_to_4():
    rng = np.random.default_rng(0)
    naive = rng.dirichlet([1, 1, 1], 100_000) ** (1 + 3 * rng.random((100_000, 1)) ** 2)
    naive /= naive.sum(axis=1, keepdims=True)
    largest = [rows.max(axis=1) for rows in (get_weights(None, range(100_000)), naive)]
    np.testing.assert_allclose(*np.quantile(largest, [0.1, 0.5, 0.9], axis=1).T, atol=0.005)
    assert make_schedule(None, OBJECTIVES, 0).is_scaled


@pytest.mark.parametrize("spec", ["random", "sparse:7", "regular"])
def test_a_row_depends_only_on_its_index_and_the_seed(spec):
    assert np.array_equal(get_weights(spec, [41, 3, 41]), get_weights(spec, range(50))[[41, 3, 41]])
    assert not np.array_equal(get_weights(spec, [41]), get_weights(spec, [41], seed=1))


def test_sparse_weights_change_every_50_000_steps():
    start, before, after = get_weights("sparse", [0, 49_999, 50_000])
    assert np.array_equal(start, before)
    assert not np.array_equal(before, after)


def test_regular_weights_are_interpolated_in_ten_equal_increments():
    assert make_schedule("regular", OBJECTIVES, 0).index_unit == "episode"
    increments = np.diff(get_weights("regular", range(21)), axis=0)
    np.testing.assert_allclose(increments, increments[[0] * 10 + [10] * 10], atol=1e-6)
    assert not np.allclose(increments[0], increments[10])


def test_a_function_is_called_once_per_distinct_step():
    calls = []

    def weights(step):
        calls.append(step)
        return {"cost": step, "wear": 1}

    assert get_weights(weights, [3, 1, 3])[:, 0].tolist() == [0.75, 0.5, 0.75]
    assert calls == [1, 3]
    with pytest.raises(SteelyardError, match=r"at step 2.*'cost' is -1"):
        get_weights(lambda step: [1 - step, 1, 1], range(4))
    with pytest.raises(SteelyardError, match="Pass it again"):
        schedule_from_json(make_schedule(weights, OBJECTIVES, 0).to_json(), OBJECTIVES, 0)
