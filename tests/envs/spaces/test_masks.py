import numpy as np
import pytest
from gymnasium.spaces import Dict, MultiBinary
from gymnasium.wrappers import TimeLimit

from steelyard.envs.factory import EnvFactory, get_declared_spaces
from steelyard.envs.pool import EnvPool
from steelyard.envs.validation.preflight import prepare_new_run
from steelyard.policy.validation import read_mask
from tests.envs.fakes import ScriptedEnv


class MaskProperty(ScriptedEnv):
    @property
    def action_mask(self):
        return np.arange(2) != self.time


class MaskMethod(ScriptedEnv):
    def action_masks(self):
        return np.arange(2) != self.time


class MaskInObservation(ScriptedEnv):
    observation_space = Dict(action_mask=MultiBinary(2))

    def reset(self, *, seed=None, options=None):
        return {"action_mask": [0, 1]}, {}

    def step(self, action):
        return {"action_mask": [1, 0]}, [0, 0], False, False, {}


def make_plural_info_env():
    return ScriptedEnv(lambda env: {"info": {"action_masks": [1, 0]}}, {"action_masks": [0, 1]})


@pytest.mark.parametrize("env", [MaskProperty, MaskMethod, MaskInObservation, make_plural_info_env])
def test_other_mask_conventions_apply_to_new_runs_only(env):
    factory = EnvFactory(lambda: TimeLimit(env(), 5))
    assert not factory.infer_spaces().has_action_masks
    with EnvPool(factory, prepare_new_run(factory), 2) as pool:
        assert pool.reset([1], [0])[1].tolist() == [[False, True]]
        assert pool.step([1], [1], 1)[4].tolist() == [[True, False]]


def test_a_mask_in_the_observation_needs_no_argument():
    spaces, observation = get_declared_spaces(MaskInObservation, ["cost"]), {"action_mask": [0, 1]}
    assert read_mask(spaces, observation, None).tolist() == [False, True]
    assert read_mask(spaces, observation, [1, 0]).tolist() == [True, False]
    unmasked = EnvFactory(MaskInObservation).infer_spaces()
    assert read_mask(unmasked, observation, None).size == 0
