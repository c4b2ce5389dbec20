import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.evaluation.calibration import calibrate, is_gain_credible
from steelyard.evaluation.evaluator import Evaluator
from steelyard.policy.policy import Policy
from tests.fakes import REWARDS, JaxBandit, make_jax_factory, make_policy

GRID = np.linspace([0, 1], [1, 0], 101)


class FlawedPolicy(eqx.Module):
    """Optimal, except that it takes action 1 where the first weight is within `flaw`."""

    flaw: np.ndarray
    memory_size = 0

    def __call__(self, memory, observation, weights, mask):
        is_flawed = (self.flaw[0] < weights[0]) & (weights[0] < self.flaw[1])
        return memory, jnp.where(is_flawed, 1, (REWARDS @ weights).argmax())


def run_calibration(flaw, noise=0.0, trained_steps=20_000):
    env = make_jax_factory(JaxBandit(noise=noise))
    base = make_policy(env)
    policy = Policy(base.config, base.run_spec, base.spaces, FlawedPolicy(np.float32(flaw)), [1, 1])
    with Evaluator(policy, EnvFactory(env), seed=0) as evaluator:
        return calibrate(evaluator, trained_steps), evaluator.steps


def compute_regrets(policy):
    utilities = GRID @ REWARDS.T
    actions = [policy.act([0, 0], weights) for weights in GRID]
    return utilities.max(axis=1) - utilities[np.arange(len(GRID)), actions]


@pytest.mark.parametrize("noise", [0, 100])
def test_a_narrow_flaw_is_repaired_however_large_the_shared_noise(noise):
    policy, steps = run_calibration([0.795, 0.845], noise)
    assert steps <= 5_000
    assert compute_regrets(policy).max() < 0.01


def test_weights_are_never_moved_far_even_where_that_would_pay():
    regrets = compute_regrets(run_calibration([0.595, 0.905])[0])
    # A ratio of 0.75 / 0.25 may move by a factor of 1.5: to 0.67 or 0.82.
    assert regrets[75] == pytest.approx(0.5)
    assert regrets[[61, 89]].tolist() == [0, 0]


def test_an_optimal_policy_is_left_alone():
    assert run_calibration([0, 0])[0].controller.calibration_table is None


def test_a_budget_too_small_for_a_comparison_leaves_the_policy_alone():
    policy, steps = run_calibration([0.795, 0.845], trained_steps=300)
    assert (policy.controller.calibration_table, steps) == (None, 3)


def test_a_gain_must_exceed_its_standard_error():
    # The standard error of 16 gains of mean ± 1 is 1 / √15 = 0.258.
    deviations = np.tile([1.0, -1.0], 8)
    assert is_gain_credible(deviations + 0.26)
    assert not is_gain_credible(deviations + 0.25)
    assert not is_gain_credible(np.zeros(16))
