import itertools
import random

import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.errors import SteelyardError
from tests.envs.fakes import ScriptedEnv, make_shared_engine_class


def open_and_close_pool(env, num_envs=2, workers=0):
    factory = EnvFactory(env)
    EnvPool(factory, factory.infer_spaces(["cost", "wear"]), num_envs, workers).close()
    return factory


class EngineClient(ScriptedEnv):
    """One-step episodes whose reward is a level, which `reset` samples and stores in the engine."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.engine.update(level=self.np_random.integers(2), owner=self)
        return result

    def step(self, action):
        if self.engine["is_exclusive"] and self.engine["owner"] is not self:
            raise RuntimeError("the engine runs another scenario")
        return [0, 0], [self.engine["level"], 0], True, False, {}


@pytest.mark.parametrize(
    "env",
    [
        make_shared_engine_class(),
        make_shared_engine_class(np.random.default_rng(0).random),
        lambda engine={"is_exclusive": False}: EngineClient(engine=engine),
        lambda engine={"is_exclusive": True}: EngineClient(engine=engine),
    ],
)
def test_shared_state_is_rejected(env):
    with pytest.raises(SteelyardError, match=r"interfere.*copies=1, or workers equal to copies"):
        open_and_close_pool(env)
    open_and_close_pool(env, num_envs=1)


def test_workers_are_checked_too_and_one_worker_per_instance_is_accepted():
    with pytest.raises(SteelyardError, match="interfere"):
        open_and_close_pool(make_shared_engine_class(), num_envs=3, workers=2)
    open_and_close_pool(make_shared_engine_class(), num_envs=2, workers=2)


class SeedsRandomModule(ScriptedEnv):
    def reset(self, *, seed=None, options=None):
        random.seed(seed)
        return super().reset(seed=seed)


@pytest.mark.parametrize(
    "sample_reward",
    [
        lambda env: np.random.normal(),
        lambda env: random.random(),
        lambda env, generator=np.random.default_rng(0): generator.random() < 0.3,  # noqa: B008
        lambda env: env.reset_count % 2,
        lambda env: env.reset_count > 1,
        lambda env: np.nan if env.step_count == 30 else 0,
        lambda env, calls=itertools.count(): next(calls) % 7,  # noqa: B008
    ],
)
def test_independent_instances_are_accepted(sample_reward):
    open_and_close_pool(lambda: SeedsRandomModule(lambda env: {"reward": [sample_reward(env), 0]}))


def test_the_check_respects_masks_and_runs_once_in_few_steps():
    actions = []

    def script(env):
        actions.append(env.action)
        return {"info": env.reset_info}

    factory = open_and_close_pool(lambda: ScriptedEnv(script, {"action_mask": [0, 1]}), num_envs=8)
    assert actions == [1] * 95
    EnvPool(factory, factory.infer_spaces(["cost", "wear"]), 8).close()
    assert len(actions) == 95
