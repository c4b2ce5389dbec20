"""Fake environments, with no spec, reward_space or time limit, whose steps a test defines."""

import gymnasium
import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool


class ScriptedEnv(gymnasium.Env):
    """`script(env)` returns the fields of a step result that differ from the defaults."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, script=lambda env: {}, reset_info=None, **attributes):
        self.script, self.reset_info = script, reset_info or {}
        self.step_count = self.reset_count = self.close_count = 0
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reset_count += 1
        self.time = 0
        return np.zeros(2), self.reset_info

    def step(self, action):
        self.action = action
        self.step_count += 1
        self.time += 1
        defaults = {
            "observation": np.full(2, self.time),
            "reward": [1, 0],
            "terminated": False,
            "truncated": False,
            "info": {},
        }
        return tuple((defaults | self.script(self)).values())

    def close(self):
        self.close_count += 1


def make_licensed_class(license_count):
    class LicensedEnv(ScriptedEnv):
        open_count = peak_count = 0

        def __init__(self):
            if LicensedEnv.open_count == license_count:
                raise RuntimeError("no license is free")
            super().__init__()
            LicensedEnv.open_count += 1
            LicensedEnv.peak_count = max(LicensedEnv.peak_count, LicensedEnv.open_count)

        def close(self):
            super().close()
            LicensedEnv.open_count -= 1

    return LicensedEnv


def make_shared_engine_class(sample_noise=lambda: 0):
    class SharedEngineEnv(ScriptedEnv):
        clock = 0

        def reset(self, *, seed=None, options=None):
            SharedEngineEnv.clock = 0
            return super().reset(seed=seed)

        def step(self, action):
            SharedEngineEnv.clock += 1
            return (
                [SharedEngineEnv.clock, sample_noise()],
                [1, 0],
                SharedEngineEnv.clock >= 5,
                False,
                {},
            )

    return SharedEngineEnv


def make_pool(script, num_envs=2, workers=0, **attributes):
    """A pool of `ScriptedEnv`s that have been reset, without the interference check."""
    factory = EnvFactory(lambda: ScriptedEnv(script, **attributes))
    factory.checked_for_interference.add("in_process")
    pool = EnvPool(factory, factory.infer_spaces(["cost", "wear"]), num_envs, workers)
    pool.reset(range(num_envs), range(num_envs))
    return pool


def make_declared_env(**attributes):
    return ScriptedEnv(reward_space=gymnasium.spaces.Box(-9, 9, (2,)), reward_dim=2, **attributes)
