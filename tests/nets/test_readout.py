import jax
import jax.numpy as jnp
import numpy as np
import pytest

from steelyard.nets.readout import LeastSquares, RecursiveLeastSquares

rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(70, 6)).astype(np.float32)
TARGETS = rng.normal(size=(70, 2)).astype(np.float32)
update_regression = jax.jit(RecursiveLeastSquares.update)
apply_pending_updates = jax.jit(RecursiveLeastSquares.apply_pending_updates)


def solve_ridge(sample_count, ridge):
    features = FEATURES[:sample_count].astype(float)
    return np.linalg.solve(
        features.T @ features + ridge * np.eye(6), features.T @ TARGETS[:sample_count]
    )


def test_least_squares_matches_the_ridge_solution():
    readout = jax.jit(lambda: LeastSquares.factorize(FEATURES, 2.0).solve(TARGETS))()
    np.testing.assert_allclose(readout, solve_ridge(70, 2.0), atol=1e-5)


def test_least_squares_handles_collinear_features():
    features = np.full((5_000, 6), 0.7, np.float32)
    readout = jax.jit(lambda: LeastSquares.factorize(features, 1e-3).solve(features[:, :1]))()
    assert features[0] @ np.asarray(readout) == pytest.approx(0.7, rel=1e-3)


def test_rls_matches_the_ridge_solution_after_every_sample():
    regression = RecursiveLeastSquares.create(6, 2, ridge=2.0, block_size=8)
    for sample_count in range(1, 71):
        regression = update_regression(
            regression, FEATURES[sample_count - 1], TARGETS[sample_count - 1]
        )
        np.testing.assert_allclose(
            np.asarray(regression.params).T, solve_ridge(sample_count, 2.0), atol=2e-5
        )
        if sample_count % 8 in (0, 3):
            regression = apply_pending_updates(regression, 1.0)


def test_forgetting_discounts_earlier_samples():
    regression = RecursiveLeastSquares.create(6, 2, ridge=2.0, block_size=8)
    information = 2.0 * np.eye(6)
    for block in FEATURES[:24].reshape(3, 8, 6):
        for sample in block:
            regression = update_regression(regression, sample, TARGETS[0])
        regression = apply_pending_updates(regression, 0.95)
        information = 0.95**8 * (information + block.T @ block)
    np.testing.assert_allclose(regression.covariance, np.linalg.inv(information), atol=1e-5)


@pytest.mark.parametrize("forgetting", [1.0, 0.999])
def test_rls_is_numerically_stable_for_a_million_steps(forgetting):
    """Near-collinear features, as in a reservoir; with forgetting, the target changes late."""
    regression, error = run_million_steps(forgetting, 0.0 if forgetting == 1 else 1.0)
    spectrum = np.linalg.eigvalsh(np.asarray(regression.covariance, float))
    assert spectrum.min() > 0
    assert spectrum.sum() <= 1.01 * float(regression.max_trace)
    assert error < 0.01


@jax.jit
def run_million_steps(forgetting, late_shift, size=16, block_size=32):
    slopes, biases = np.random.default_rng(1).uniform(-1, 1, (2, size)).astype(np.float32)

    def learn_block(regression, block_index):
        inputs = jnp.sin(block_index + 0.7 * jnp.arange(block_size))[:, None]
        features = jnp.tanh(inputs * slopes + biases)
        targets = features[:, :1] + late_shift * (block_index > 28_000) * features[:, 1:2]
        samples = features, targets
        regression = jax.lax.scan(
            lambda regression, sample: (regression.update(*sample), None), regression, samples
        )[0]
        return regression.apply_pending_updates(forgetting), jnp.abs(
            features @ regression.params.T - targets
        ).max()

    initial_regression = RecursiveLeastSquares.create(size, 1, 10.0, block_size)
    regression, errors = jax.lax.scan(
        learn_block, initial_regression, jnp.arange(1_000_000 // block_size)
    )
    return regression, errors[-1]
