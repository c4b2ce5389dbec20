import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from steelyard.envs.factory import EnvFactory
from tests.envs.jax_fakes import Depot, make_market


def encode(env):
    factory = EnvFactory(env)
    spaces = factory.infer_spaces()
    return factory.get_compiled_env(spaces), spaces


def make_observing_env(space, observation):
    return make_market(
        observation_space=space,
        reset=lambda *_: (0, observation),
        step=lambda *_: (0, observation, [0, 0], False),
    )


@pytest.mark.parametrize(
    "space",
    [
        Box(0, 255, (3, 16, 17), np.uint8),
        Dict(
            [
                ("z", MultiDiscrete([2, 3], start=[-1, 4])),
                ("a", Tuple([Discrete(3, start=1), MultiBinary(2), Box(-1, 1, (2, 2))])),
            ]
        ),
    ],
)
def test_compiled_loops_encode_observations_as_the_policy_does(space):
    space.seed(0)
    for _ in range(3):
        observation = space.sample()
        env, spaces = encode(make_observing_env(space, observation))
        encoded = jax.jit(env.reset)(None, jax.random.key(0))[1]
        np.testing.assert_array_equal(encoded, spaces.encode_observation(observation), strict=True)


def test_a_discrete_observation_outside_its_space_is_not_finite():
    env, _ = encode(make_observing_env(Discrete(2), 2))
    assert np.isnan(jax.jit(env.reset)(None, jax.random.key(0))[1]).all()


def compute_first_reward(env, action):
    return jax.jit(lambda key: env.step(env.create(key), action, key).reward)(jax.random.key(0))


def test_a_factored_action_is_decoded_and_a_minimized_quantity_is_negated():
    # flow = 1.5, route = 2 and gates = (0, 2).
    reward = compute_first_reward(encode(Depot)[0], np.float32([0.5, 1, -1, 1]))
    assert reward.tolist() == [3, -4]


def test_an_enumerated_action_is_decoded():
    env = make_market(
        action_space=MultiDiscrete([2, 3], start=[10, 20]),
        step=lambda self, state, action, key: (state, [0], action, False),
    )
    assert compute_first_reward(encode(env)[0], np.int32(5)).tolist() == [11, -22]
