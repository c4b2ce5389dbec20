from gymnasium.wrappers import TimeLimit

from steelyard.envs.wrappers import find_attribute, get_max_episode_steps, list_layers
from tests.envs.fakes import ScriptedEnv


def test_each_time_limit_is_read_from_its_own_wrapper_without_a_spec():
    *wrappers, base_env = list_layers(TimeLimit(TimeLimit(ScriptedEnv(), 5), 9))
    assert base_env.spec is None
    assert [get_max_episode_steps(wrapper) for wrapper in wrappers] == [9, 5]


def test_an_attribute_comes_from_the_outermost_layer_that_has_it():
    env = TimeLimit(ScriptedEnv(price=1, tax=2), 5)
    env.price = 3
    assert [find_attribute(env, name) for name in ("price", "tax", "absent")] == [3, 2, None]
