"""Simulators whose instances or episodes are not independent, through `evaluate` and `pick`."""

import contextlib
import functools
import random

import gymnasium
import numpy as np
import pytest

from steelyard import Unattainable
from steelyard.envs.factory import EnvFactory
from steelyard.evaluation.evaluate import evaluate
from steelyard.evaluation.evaluator import Evaluator
from tests.fakes import GymnasiumBandit, JaxBandit, make_policy
from tests.runs.small_runs import register_fake_agent, train_small_run  # noqa: F401


class CostEnv(gymnasium.Env):
    """One step, whose second reward is minus `compute_cost(self)`."""

    objectives = JaxBandit.objectives
    observation_space, action_space = JaxBandit.observation_space, JaxBandit.action_space

    def __init__(self, compute_cost):
        self.compute_cost, self.reset_count = compute_cost, 0

    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed < 2**31
        super().reset(seed=seed)
        self.reset_count += 1
        return np.zeros(2, np.float32), {}

    def step(self, action):
        return np.zeros(2, np.float32), [0, -self.compute_cost(self)], True, False, {}


def pick_with_lower_bound(env, lower_bound):
    with pytest.warns() if env is RECORDED_YEAR else contextlib.nullcontext():
        front = evaluate(make_policy(env, num_envs=16), env, weights=[1, 0], episodes=2)
    return front.pick("left", {"right": lower_bound})


def compute_daily_cost(env):
    day = env.reset_count % 365
    return (1 if day < 200 else 10) + day / 1000


RECORDED_YEAR = functools.partial(CostEnv, compute_daily_cost)
YEARLY_MEAN = (200 + 165 * 10) / 365 + 0.182


def test_recorded_days_are_confirmed_on_whole_years_of_one_instance():
    choice = pick_with_lower_bound(RECORDED_YEAR, -7)
    assert (choice.confirmed, choice.episodes) == (True, 5 * 365)
    assert choice.returns[1] == pytest.approx(-YEARLY_MEAN)
    with pytest.raises(Unattainable):
        pick_with_lower_bound(RECORDED_YEAR, -2)


@pytest.mark.filterwarnings("ignore:Episodes depend")
@pytest.mark.parametrize("is_instance", [False, True])
def test_a_sequence_longer_than_the_sample_confirms_nothing(is_instance):
    env = functools.partial(CostEnv, lambda env: env.reset_count / 10_000)
    choice = pick_with_lower_bound(env() if is_instance else env, -2)
    assert not choice.confirmed
    assert "earlier resets" in choice.status


def test_unseeded_noise_is_confirmed():
    rng = random.Random(0)
    choice = pick_with_lower_bound(functools.partial(CostEnv, lambda env: rng.random()), -0.6)
    assert choice.confirmed
    assert choice.returns[1] == pytest.approx(-0.5, abs=0.03)


def test_a_rare_non_finite_episode_is_dropped_and_shown():
    env = functools.partial(CostEnv, lambda env: np.inf if env.np_random.random() < 0.005 else 1)
    with pytest.warns(UserWarning, match="dropped for a non-finite value.*'right'"):
        front = evaluate(make_policy(env, num_envs=16), env, episodes=8)
    assert (front.returns == [0, -1]).all()
    choice = front.pick("left", {"right": -2})
    assert not choice.confirmed
    assert "dropped" in choice.status


def test_a_common_seed_that_fails_under_every_weight_counts_once():
    def compute_cost(env):
        first_seeds.append(env.np_random_seed)
        return np.nan if env.np_random_seed == first_seeds[0] else 1

    policy, first_seeds = make_policy(functools.partial(CostEnv, lambda env: 0)), []
    with Evaluator(policy, EnvFactory(CostEnv(compute_cost)), seed=0) as evaluator:
        episodes = evaluator.run_episodes(np.ones((50, 2)), np.arange(2))
    assert (evaluator.dropped_count, evaluator.steps) == (1, 150)
    assert (episodes.totals == [0, -1]).all()


@pytest.mark.parametrize("copies", [1, 4])
def test_copies_bounds_the_open_instances_in_every_phase(copies):
    open_instances, counts = set(), []

    class Licensed(GymnasiumBandit):
        def __init__(self):
            super().__init__(JaxBandit())
            open_instances.add(self)
            counts.append(len(open_instances))

        def close(self):
            open_instances.discard(self)

    run = train_small_run(env=Licensed, copies=copies, evaluate=True)
    assert run.front.pick().confirmed
    # One set of instances for training and evaluation, and one for the pick.
    assert counts == 2 * list(range(1, copies + 1))
    assert not open_instances
