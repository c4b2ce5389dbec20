"""The hard limit on evaluation's steps, against the count that the environment keeps."""

import warnings

import gymnasium
import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.errors import SteelyardError
from steelyard.evaluation.budget import BudgetExhaustedError, check_budget
from steelyard.evaluation.evaluate import evaluate
from steelyard.evaluation.evaluator import Evaluator
from tests.fakes import GymnasiumBandit, JaxBandit, make_jax_factory, make_policy

VARIABLE = JaxBandit(time_limit=40, noise=0.1, termination_probability=0.1)


def make_limited_bandit(time_limit):
    return gymnasium.wrappers.TimeLimit(GymnasiumBandit(JaxBandit(10**9, noise=0.1)), time_limit)


@pytest.mark.parametrize("seed", range(8))
def test_no_budget_is_exceeded_whatever_the_episode_lengths(seed):
    rng = np.random.default_rng(seed)
    budget = int(40 * 1.5**seed + rng.integers(40))
    env = GymnasiumBandit(VARIABLE)
    policy = make_policy(env)
    weights = [[1, 0], [1, 1]] if seed % 2 else None
    with warnings.catch_warnings(action="ignore"):
        front = evaluate(
            policy, env, weights=weights, seed=seed, budget=budget, baselines={"zero": lambda _: 0}
        )
    assert env.steps == front.evaluation_steps <= budget
    assert front.horizon is None


@pytest.mark.parametrize("is_compiled", [False, True])
def test_an_exhausted_batch_keeps_the_leading_episodes_not_the_short_ones(is_compiled):
    short = JaxBandit(time_limit=5, noise=0.1, termination_probability=0.2)
    env = make_jax_factory(short) if is_compiled else lambda: GymnasiumBandit(short)
    env_factory = EnvFactory(env)
    policy, weights, indices = make_policy(env_factory), np.ones((1, 2)), np.arange(30)
    with Evaluator(policy, env_factory, 0) as evaluator:
        lengths = evaluator.run_episodes(weights, indices).lengths[0]
    with (
        Evaluator(policy, env_factory, 0, max_steps=50) as evaluator,
        pytest.raises(BudgetExhaustedError) as error,
    ):
        evaluator.run_episodes(weights, indices)
    assert evaluator.steps == 50
    assert error.value.finished.lengths.tolist() == lengths[lengths.cumsum() <= 50].tolist()


def test_eleven_episodes_give_a_front_and_every_baseline():
    env = make_limited_bandit(88)
    front = evaluate(make_policy(env), env, budget=1_000, baselines={"zero": lambda _: 0})
    assert env.unwrapped.steps <= 1_000
    assert len(front) >= 4
    assert list(front.baselines) == ["zero", "constant", "random"]
    assert [baseline.length for baseline in front.baselines.values()] == [88] * 3
    assert front.baselines["constant"].description == "always action 2"


def test_one_episode_gives_one_row_and_notes_for_the_baselines():
    env = make_limited_bandit(50)
    with pytest.warns(UserWarning, match="budget is too small"):
        front = evaluate(make_policy(env), env, budget=50)
    assert (len(front), front.baselines, len(front.notes)) == (1, {}, 2)


def test_a_budget_below_one_episode_names_the_minimum():
    env = make_limited_bandit(50)
    with pytest.raises(SteelyardError, match="at least 50"):
        evaluate(make_policy(env), env, budget=49)
    with pytest.raises(SteelyardError, match="The minimum is 50"):
        check_budget(49, EnvFactory(env))
    assert check_budget(50, EnvFactory(env)) == 50
