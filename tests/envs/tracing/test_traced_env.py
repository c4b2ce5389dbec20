import copy
import functools

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from steelyard import Objective
from steelyard.envs.adapter import GymnasiumAdapter
from steelyard.envs.tracing.traced_env import TracedEnv
from steelyard.jax_utils.pytrees import to_arrays
from tests.envs.jax_fakes import Depot, Market, make_market


def get_first_cost(env):
    adapter = GymnasiumAdapter(env)
    adapter.reset(seed=0)
    return adapter.step(1)[1][1]


def test_equal_definitions_have_equal_snapshots():
    first, second = TracedEnv(Market()), TracedEnv(Market())
    assert first == second and hash(first) == hash(second)
    assert cloudpickle.loads(cloudpickle.dumps(first)) == first


def test_modifying_an_array_affects_later_snapshots_only():
    env = Market(np.arange(1, 5001))
    snapshot = TracedEnv(env)
    env.prices[0] = 7
    assert (get_first_cost(env), get_first_cost(snapshot)) == (7, 1)
    previous = TracedEnv(env)
    env.prices[2500] += 1
    assert TracedEnv(env) != previous


@pytest.mark.parametrize(
    "attributes", [{"time_limit": 2}, {"objectives": ("units", Objective("cost"))}]
)
def test_the_declaration_distinguishes_snapshots(attributes):
    assert TracedEnv(make_market(**attributes)) != TracedEnv(Market())


class ScanMarket(Market):
    def add_price(self, total, _):
        return total + self.prices[0], None

    def step(self, state, action, key):
        return state, [0], [0, jax.lax.scan(self.add_price, 0.0, length=1)[0]], False


class JittedMarket(Market):
    step = functools.partial(jax.jit, static_argnums=0)(Market.step)


class CachingMarket(Market):
    @functools.cached_property
    def table(self):
        return jnp.asarray(self.prices) * 1

    def step(self, state, action, key):
        return state, [0], [0, self.table[state]], False


class CallbackMarket(Market):
    def step(self, state, action, key):
        result_type = jax.ShapeDtypeStruct((), np.float32)
        cost = jax.pure_callback(lambda: self.prices[0], result_type, vmap_method="sequential")
        return state, [0], [0, cost], False


@pytest.mark.parametrize("env_class", [ScanMarket, JittedMarket, CachingMarket, CallbackMarket])
def test_caches_do_not_hide_a_reassigned_attribute(env_class):
    env = env_class()
    before = TracedEnv(env)
    env.prices = env.prices + 4
    after = TracedEnv(env)
    assert before != after
    assert get_first_cost(after) == 5


def test_python_integers_in_the_initial_state_are_promoted_to_floats():
    def step(self, state, action, key):
        return (state[0] + 0.5, state[0]), [0], state, False

    adapter = GymnasiumAdapter(make_market(reset=lambda self, key: ((0, 0), [0]), step=step))
    adapter.reset()
    assert [adapter.step(0)[1].tolist() for _ in range(3)] == [[0, 0], [0.5, 0], [1, 0.5]]


def test_a_state_with_a_prng_key_can_be_stored():
    state = TracedEnv(Depot()).create(jax.random.key(5))
    assert to_arrays(state, "state")["state/key"].tolist() == [0, 5]


def test_reset_from_starts_every_episode():
    adapter = GymnasiumAdapter(
        make_market(reset_from=lambda self, previous, key: (previous + 1, [previous + 1]))
    )
    assert [adapter.reset(seed=seed)[0][0] for seed in (0, None, None, 0)] == [1, 2, 3, 1]


def test_rendering_is_optional():
    assert GymnasiumAdapter(Market(), "rgb_array").render() is None
    assert GymnasiumAdapter(Market()).metadata["render_modes"] == []
    env = make_market(render=lambda self, state: np.full((1, 1, 3), int(state) + 9, np.uint8))
    adapter = GymnasiumAdapter(env, "rgb_array")
    adapter.reset()
    assert copy.deepcopy(adapter).render().tolist() == [[[9, 9, 9]]]


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype float64")
def test_64_bit_mode_does_not_change_the_result():
    with jax.enable_x64(True):
        env = Market()
        env.prices = jnp.array([3.0, 2.0, 1.0])
        cost = get_first_cost(env)
    assert (cost, cost.dtype) == (3, np.float32)
