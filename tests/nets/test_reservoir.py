import jax
import numpy as np
import pytest

from steelyard import SteelyardError
from steelyard.nets.reservoir import Reservoir, ReservoirConfig


def build_reservoir(input_size=4, **options):
    config = ReservoirConfig(**options)
    return jax.jit(lambda: Reservoir(input_size, config, jax.random.key(0)))()


def test_matrices_match_the_config_and_the_step_matches_equation_13():
    reservoir = build_reservoir(
        size=150, input_connectivity=0.2, input_scale=3, bias_scale=0.5, leak_rate=0.25
    )
    recurrent, inputs, bias = map(
        np.asarray, (reservoir.recurrent_matrix, reservoir.input_matrix, reservoir.bias)
    )
    assert np.abs(np.linalg.eigvals(recurrent)).max() == pytest.approx(0.65, rel=0.01)
    assert (recurrent != 0).mean() == pytest.approx(0.3, abs=0.01)
    assert (inputs != 0).mean() == pytest.approx(0.2, abs=0.05)
    assert 2.8 < np.abs(inputs).max() <= 3
    assert 0.45 < np.abs(bias).max() <= 0.5

    state, input_vector = np.linspace(-1, 1, 150), np.array([0.1, -0.2, 0.3, 0.0])
    expected = 0.75 * state + 0.25 * np.tanh(inputs @ input_vector + recurrent @ state + bias)
    next_state = jax.jit(Reservoir.__call__)(reservoir, state, input_vector)
    np.testing.assert_allclose(next_state, expected, atol=1e-5)


def test_orthogonal_reservoir_has_equal_singular_values():
    matrix = np.asarray(
        build_reservoir(size=12, orthogonal=True, spectral_radius=0.9).recurrent_matrix
    )
    np.testing.assert_allclose(np.linalg.svd(matrix).S, 0.9, atol=1e-5)


def test_reservoir_without_connections_is_finite():
    assert not np.asarray(build_reservoir(size=2, connectivity=1e-6).recurrent_matrix).any()


def test_invalid_leak_rate_is_rejected():
    with pytest.raises(SteelyardError, match="leak_rate"):
        ReservoirConfig(leak_rate=0)
