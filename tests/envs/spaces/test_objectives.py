import pytest
from gymnasium.spaces import Box

from steelyard.envs.factory import EnvFactory
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.objectives import resolve_objectives
from steelyard.errors import SteelyardError
from steelyard.objectives import Objective
from tests.envs.fakes import ScriptedEnv
from tests.envs.spaces.helpers import (
    BINARY_SPACE,
    VECTOR_SPACE,
)


@pytest.mark.parametrize("names", ["cost", (), ("a", "a"), ("a", ""), (1, 2), 2])
def test_bad_objective_names_are_rejected(names):
    with pytest.raises(SteelyardError, match="different names"):
        Spaces(VECTOR_SPACE, BINARY_SPACE, names)


COST = Objective("cost", unit="EUR", direction="minimize")
CARBON = Objective("carbon", direction="minimize", info_key="co2")


def make_env(objectives=(COST, "comfort", CARBON), **attributes):
    return ScriptedEnv(lambda env: {"info": {"co2": 2}}, objectives=objectives, **attributes)


def test_specs_survive_json_and_plain_objectives_store_only_names():
    spaces = EnvFactory(make_env()).infer_spaces()
    assert Spaces.from_json(spaces.to_json()).objective_specs == (
        COST,
        Objective("comfort"),
        CARBON,
    )
    plain = EnvFactory(make_env(("cost", "comfort"))).infer_spaces()
    assert "objective_specs" not in plain.to_json()


def test_bare_names_keep_what_the_environment_declares():
    assert resolve_objectives(make_env(), ["carbon", "bill", "warmth"]) == (
        CARBON,
        Objective("bill", unit="EUR", direction="minimize"),
        Objective("warmth"),
    )


def test_a_declared_cost_cannot_be_maximized():
    trained = EnvFactory(make_env(("cost", "comfort"))).infer_spaces()
    with pytest.raises(SteelyardError, match=r"'cost' is maximized.*direction='minimize'"):
        EnvFactory(make_env()).require_spaces(trained)


def test_only_reward_objectives_must_fit_the_reward_space():
    env = make_env(None, reward_space=Box(0, 1, (2,)))
    assert resolve_objectives(env, [CARBON]) == (CARBON,)
    with pytest.raises(SteelyardError, match=r"1 objectives without an info_key.*has 2"):
        resolve_objectives(env, [COST, CARBON])
    with pytest.raises(SteelyardError, match="reward_space has 3"):
        resolve_objectives(make_env(reward_space=Box(0, 1, (3,))), None)


def test_reordered_reward_components_are_detected_beside_info_objectives():
    trained = EnvFactory(make_env(("a", "b"))).infer_spaces([CARBON, "a", "b"])
    assert EnvFactory(make_env(("a", "b"))).require_spaces(trained) == trained
    with pytest.raises(SteelyardError, match="order"):
        EnvFactory(make_env(("b", "a"))).require_spaces(trained)


def test_the_error_for_an_undeclared_scalar_reward_lists_the_info_keys():
    env = ScriptedEnv(lambda env: {"reward": 1.0, "info": {"co2": 2}})
    with pytest.raises(SteelyardError, match=r"--objective.*numeric keys of info are 'co2'"):
        EnvFactory(env).infer_spaces()
