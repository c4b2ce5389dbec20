import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit, TransformReward

from steelyard.envs.factory import EnvFactory, EnvRequiredError, get_declared_spaces
from steelyard.envs.pool import EnvPool
from steelyard.errors import SteelyardError
from tests.envs.fakes import ScriptedEnv


class ResetWithoutSeed(ScriptedEnv):
    def reset(self):
        return super().reset()


class ResetWithoutOptions(ScriptedEnv):
    def reset(self, seed=None):
        return super().reset(seed=seed)


def test_objectives_come_from_the_caller_the_environment_or_the_first_reward():
    def infer_names(requested=None, **attributes):
        return (
            EnvFactory(TimeLimit(ScriptedEnv(**attributes), 5)).infer_spaces(requested).objectives
        )

    assert infer_names() == ("objective_0", "objective_1")
    assert infer_names(script=lambda env: {"reward": [3]}) == ("objective_0",)
    assert infer_names(objectives=["cost", "wear"]) == ("cost", "wear")
    assert infer_names(["a", "b"], objectives=["cost", "wear"]) == ("a", "b")
    assert infer_names(objectives=2) == ("objective_0", "objective_1")
    with pytest.raises(SteelyardError, match="reward_space has 2"):
        infer_names(["a"], reward_space=Box(0, 1, (2,)))
    with pytest.raises(SteelyardError, match="single number"):
        EnvFactory("CartPole-v1").infer_spaces()


def test_get_declared_spaces_neither_resets_nor_steps():
    env = ScriptedEnv()
    assert get_declared_spaces(env, ("cost", "wear")).objectives == ("cost", "wear")
    assert (env.reset_count, env.step_count, env.close_count) == (0, 0, 0)
    assert len(get_declared_spaces("deep-sea-treasure-v0").objectives) == 2


@pytest.mark.parametrize(
    "make_argument",
    [lambda env: env, lambda env: lambda: env, lambda env: lambda: TimeLimit(env, 9)],
)
def test_the_users_instance_is_never_replicated_or_closed(make_argument):
    env = ScriptedEnv(lock=threading.Lock())
    factory = EnvFactory(make_argument(env))
    spaces = factory.infer_spaces()
    assert not factory.is_replicable
    with EnvPool(factory, spaces, 1) as pool:
        pool.reset([0], [0])
        pool.step([0], [1], 1)
    for num_envs, workers in ((2, 0), (1, 1)):
        with pytest.raises(SteelyardError, match="only one instance"):
            EnvPool(factory, spaces, num_envs, workers)
    factory.close()
    assert (env.action, env.close_count) == (1, 0)


def test_every_instance_is_closed_once():
    instances = []
    factory = EnvFactory(lambda: instances.append(ScriptedEnv()) or instances[-1])
    EnvPool(factory, factory.infer_spaces(), 3).close()
    factory.close()
    assert {env.close_count for env in instances} == {1}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("minecrat-v0", "Did you mean 'minecart-v0'"),
        ("steelyard/minecart", "'steelyard/Minecart-v0'"),
        ("absent.py:make", "no file"),
        ("absent.module:make", "no module"),
        ("sim.py", "sim.py:make"),
        ("sim.py:mkae", "Did you mean 'make'"),
        ("sim.py:make", "without arguments"),
        (lambda: None, "returned None"),
        (3, "Cannot use 3 as an environment"),
        (lambda: ScriptedEnv(action_space=None), "no action_space"),
        (ResetWithoutSeed, r"'seed'.*reset\(self, \*, seed=None, options=None\)"),
        (lambda: TimeLimit(ResetWithoutOptions(), 5), "'options'.*Define it as"),
        (lambda: ScriptedEnv(reset=lambda seed: np.zeros(2)), r"\(observation, info\)"),
        (lambda: ScriptedEnv(step=lambda action: (0, [0], False, {})), "terminated, truncated"),
    ],
)
def test_unusable_environments_are_rejected(working_directory, env, message):
    (working_directory / "sim.py").write_text("def make(size): ...")
    with pytest.raises(SteelyardError, match=message):
        EnvFactory(env).infer_spaces()


def test_a_stored_environment_never_runs_the_users_code(working_directory, monkeypatch):
    assert EnvFactory.from_json(EnvFactory("fishwood-v0").to_json()).label == "fishwood-v0"
    (working_directory / "marker.py").write_text("open('imported', 'w').close()")
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", "marker:Env"))
    assert "id" not in EnvFactory("Mine-v0").to_json()
    for name in ("Mine-v0", "marker:fishwood-v0", "marker.py:make", "Absent-v0", None, [1]):
        with pytest.raises(EnvRequiredError, match="--env"):
            EnvFactory.from_json({"id": name, "label": "mine"})
    assert not (working_directory / "imported").exists()


def test_only_unmodified_built_in_environments_are_compiled():
    name = "steelyard/DeepSeaTreasure-v0"
    assert EnvFactory(name).compiled == EnvFactory(lambda: gymnasium.make(name)).compiled
    assert EnvFactory(name).compiled.objectives == EnvFactory(name).infer_spaces().objectives
    for modified_env in (
        gymnasium.make(name),
        lambda: gymnasium.make(name, max_episode_steps=3),
        lambda: TransformReward(gymnasium.make(name), lambda reward: 2 * reward),
        "deep-sea-treasure-v0",
    ):
        assert EnvFactory(modified_env).compiled is None


def test_a_factory_constructed_from_another_does_not_run_the_file_again(working_directory):
    (working_directory / "rig.py").write_text(
        "import gymnasium\nRIG = gymnasium.Env()\nmake = lambda: RIG\n"
    )
    factory = EnvFactory("rig.py:make")
    assert EnvFactory(factory).first_instance is factory.first_instance


@pytest.mark.filterwarnings("error:.*precision lowered")
def test_mo_gymnasiums_warnings_about_its_own_spaces_are_suppressed():
    assert len(EnvFactory("minecart-v0").infer_spaces().objectives) == 3


def test_the_time_limit_is_the_lowest_declared():
    assert EnvFactory(ScriptedEnv).time_limit is None
    assert EnvFactory(lambda: TimeLimit(TimeLimit(ScriptedEnv(), 5), 9)).time_limit == 5
    assert EnvFactory(ScriptedEnv(spec=EnvSpec("Mine-v0", max_episode_steps=500))).time_limit == 500
    assert EnvFactory(lambda: gymnasium.make("CartPole-v1", 900)).time_limit == 900
