"""Evaluation on vector environments."""

import numpy as np
import pytest

import steelyard
from steelyard.envs.factory import EnvFactory
from steelyard.envs.validation.preflight import prepare_new_run
from steelyard.evaluation.actors import OpenLoop, UserController
from steelyard.evaluation.controller_task import make_placeholder_policy
from steelyard.evaluation.evaluator import Evaluator
from steelyard.evaluation.vector_batches import assign_seeds
from tests.vector_fakes import (
    DISABLED,
    VECTOR_ENV_FACTORIES,
    TaggedEnv,
    TaggedVectorEnv,
    get_length,
)


def open_evaluator(env):
    factory = EnvFactory(env)
    return Evaluator(make_placeholder_policy(prepare_new_run(factory)), factory, seed=0)


def run_tags(evaluator, indices, actor=OpenLoop.RANDOM):
    """The tag of each episode, after checking that the episode is whole."""
    batch = evaluator.run_baseline_episodes(actor, np.zeros(len(indices)), np.array(indices))
    tags = batch.totals[:, 1] / batch.lengths
    np.testing.assert_array_equal(batch.lengths, get_length(tags))
    np.testing.assert_array_equal(batch.totals[:, 0], batch.lengths)
    np.testing.assert_array_equal(batch.is_terminated, batch.lengths % 2 == 1)
    return tags.round(6)


@pytest.mark.parametrize("name", VECTOR_ENV_FACTORIES)
def test_a_seed_index_determines_a_whole_episode(name):
    controller = UserController("The controller", lambda observation: (observation[0] + 1) % 3)
    with open_evaluator(VECTOR_ENV_FACTORIES[name]()) as evaluator:
        tags = run_tags(evaluator, range(21))
        assert len(set(tags)) == 21
        np.testing.assert_array_equal(run_tags(evaluator, [7, 2, 9], controller), tags[[7, 2, 9]])
        np.testing.assert_array_equal(run_tags(evaluator, [5, 5, 20, 0]), tags[[5, 5, 20, 0]])
        assert evaluator.steps == get_length(tags[[*range(21), 7, 2, 9, 5, 5, 20, 0]]).sum()


def test_sub_environments_give_the_episodes_of_a_single_environment():
    with (
        open_evaluator(TaggedEnv) as single,
        open_evaluator(VECTOR_ENV_FACTORIES["wrapped"]()) as vector,
    ):
        np.testing.assert_array_equal(run_tags(single, range(9)), run_tags(vector, range(9)))


def test_short_episodes_are_not_favored():
    with open_evaluator(TaggedVectorEnv(num_envs=64)) as evaluator:
        assert run_tags(evaluator, range(1000)).mean() == pytest.approx(0.5, abs=0.03)


def test_rows_that_share_noise_do_not_count_as_different_episodes():
    with open_evaluator(TaggedVectorEnv(shares_noise=True)) as evaluator:
        assert len(set(run_tags(evaluator, range(20)))) == 20
        assert len(set(run_tags(evaluator, [3] * 9))) == 1


@pytest.mark.parametrize("seed", range(20))
def test_different_indices_never_get_the_same_seed(seed):
    generator = np.random.default_rng(seed)
    num_envs, indices_by_seed = int(generator.integers(1, 40)), {}
    for _ in range(8):
        indices = generator.integers(generator.integers(1, 60), size=generator.integers(1, 90))
        seeds = assign_seeds(indices, lambda x: x % 2**31, num_envs, False, can_unpair=True)
        for row_seed, index in zip(seeds, indices, strict=True):
            assert indices_by_seed.setdefault(row_seed, index) == index


def test_many_weights_on_one_seed_share_a_batch():
    seeds = assign_seeds(np.full(32, 7), lambda x: x % 2**31, 32, False, can_unpair=True)
    assert sorted(seeds) == list(range(7 * 32, 8 * 32))


def test_a_batch_without_autoreset_is_not_stepped_past_its_end():
    class FixedLengthEnv(TaggedVectorEnv):
        def step(self, actions):
            assert not self.has_ended.all()
            return super().step(actions)

    with open_evaluator(FixedLengthEnv(mode=DISABLED)) as evaluator:
        assert len(set(run_tags(evaluator, range(9)))) == 9


def test_an_environment_that_ignores_its_seed_is_sequential():
    class ConstructorSeededEnv(TaggedVectorEnv):
        def __init__(self):
            super().__init__()
            self.generators = [np.random.default_rng(0)] * self.num_envs

        def reset(self, *, seed=None, options=None):
            return super().reset()

    for env, expected in [(ConstructorSeededEnv, "sequential"), (TaggedVectorEnv, "unseeded")]:
        with open_evaluator(env) as evaluator:
            evaluator.run_episodes(np.ones((1, 2)), np.arange(6))
            evaluator.check_seeding()
            assert evaluator.seeding == expected


@pytest.mark.slow
def test_a_callable_is_evaluated_and_confirmed():
    env = TaggedVectorEnv(num_envs=8)
    front = steelyard.evaluate(lambda _: 0, env, episodes=200, baselines=False)
    assert front.totals[0, 0] == pytest.approx(3.5, abs=0.4)
    assert front.pick(maximize="right", at_least={"left": 2}).confirmed
    assert not env.closed
