import jax
import numpy as np
import pytest

from steelyard.agents.ppo.groups import VarianceComponents, find_partners


@jax.jit
def analyze_values(values, episode_steps):
    is_partner = find_partners(episode_steps)
    variances = VarianceComponents.estimate(values, is_partner)
    residuals = variances.subtract_shared(values, is_partner)
    return variances, residuals, variances.whiten(values, is_partner)


def sample_values(shared_std):
    rng = np.random.default_rng(0)
    return rng.normal(size=(4_000, 4, 1)) + shared_std * rng.normal(size=(4_000, 1, 1))


@pytest.mark.parametrize(("shared_std", "residual_variance"), [(0, 1), (1, 1.25), (30, 4 / 3)])
def test_shared_noise_is_removed_and_none_is_added(shared_std, residual_variance):
    variances, residuals, whitened = analyze_values(sample_values(shared_std), np.zeros((4_000, 4)))
    np.testing.assert_allclose(np.ravel(variances), [shared_std**2, 1], rtol=0.06, atol=0.02)
    assert residuals.var() == pytest.approx(residual_variance, rel=0.04)
    np.testing.assert_allclose(np.cov(whitened[..., 0].T), np.eye(4), atol=0.07)


def test_members_at_different_episode_steps_are_unchanged():
    values = sample_values(30)
    _, residuals, whitened = analyze_values(values, np.tile([5.0, 5, 6, 7], (4_000, 1)))
    np.testing.assert_allclose(residuals[:, 2:], values[:, 2:], 1e-6)
    assert residuals[:, :2].var() == pytest.approx(2, rel=0.05)
    assert whitened.var() == pytest.approx(1, rel=0.05)
