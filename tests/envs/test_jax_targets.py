import cloudpickle
import pytest

from steelyard import SteelyardError
from steelyard.envs.adapter import GymnasiumAdapter
from steelyard.envs.factory import EnvFactory
from steelyard.envs.tracing.traced_env import TracedEnv
from steelyard.runs.env_changes import compute_env_digests
from tests.envs.jax_fakes import Depot, Market
from tests.fakes import JaxBandit

MARKET = Market()


@pytest.mark.parametrize(
    "env", [MARKET, Market, lambda: MARKET, "tests.envs.jax_fakes:Market", f"{__file__}:MARKET"]
)
def test_every_form_of_a_jax_env_is_compiled_and_replicable(env):
    factory = cloudpickle.loads(cloudpickle.dumps(EnvFactory(env)))
    assert factory.compiled == TracedEnv(MARKET)
    assert (factory.get_max_num_envs(64), factory.time_limit) == (64, 3)
    assert [spec.sign for spec in factory.infer_spaces().objective_specs] == [1, -1]


def test_env_kwargs_go_to_a_class_but_not_to_an_instance():
    assert EnvFactory(Market, {"prices": [9] * 3}).compiled == TracedEnv(Market([9] * 3))
    with pytest.raises(SteelyardError, match="existing instance of Market"):
        EnvFactory(MARKET, {"prices": [9] * 3})
    with pytest.raises(SteelyardError, match="prices"):
        EnvFactory(Market, {"price": 9})


def test_a_direct_subclass_of_compiled_env_is_compiled():
    assert EnvFactory(lambda: GymnasiumAdapter(JaxBandit())).compiled == JaxBandit()


def test_the_adapter_takes_and_returns_elements_of_composite_spaces():
    env = EnvFactory(Depot).get_open_instance()
    env.reset(seed=0)
    observation, reward, *_ = env.step({"flow": 1.5, "route": (2, [0, 2])})
    assert env.observation_space.contains(observation)
    assert reward.tolist() == [3, 4]
    for action in ({"flow": 1.5}, {"flow": 1.5, "route": (2, [0, 3])}):
        with pytest.raises(SteelyardError, match="is not in Dict"):
            env.step(action)


def test_a_resumed_run_detects_only_a_real_change():
    used_factory = EnvFactory(Market)
    used_factory.get_open_instance().reset(seed=0)
    digest = compute_env_digests(used_factory)["instance"]
    assert compute_env_digests(EnvFactory(Market())) == {"instance": digest}
    assert compute_env_digests(EnvFactory(Market([1, 2, 5]))) != {"instance": digest}
