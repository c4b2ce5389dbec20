import pytest
from gymnasium.spaces import Box

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.envs.validation.preflight import prepare_new_run
from steelyard.errors import SteelyardError
from tests.envs.fakes import ScriptedEnv, make_declared_env


def test_the_objective_limit_applies_to_new_runs_only():
    prepare_new_run(EnvFactory(ScriptedEnv(reward_space=Box(0, 1, (255,)))))
    factory = EnvFactory(ScriptedEnv(reward_space=Box(0, 1, (256,))))
    assert len(factory.infer_spaces().objectives) == 256
    with pytest.raises(SteelyardError, match="256 objectives, and the limit is 255"):
        prepare_new_run(factory)


def test_a_mask_from_step_alone_stops_a_new_run():
    env = make_declared_env(script=lambda env: {"info": {"action_mask": [env.time < 2, 1]}})
    factory = EnvFactory(env)
    with EnvPool(factory, prepare_new_run(factory), 1) as pool:
        pool.reset([0], [0])
        pool.step([0], [0], 1)
        with pytest.raises(SteelyardError, match=r"forbids an action at step 2.*every reset"):
            pool.step([0], [0], 2)
