from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from steelyard import Objective, SteelyardError, from_gymnax
from steelyard.envs.adapter import GymnasiumAdapter


class State(NamedTuple):
    position: int
    time: int


@dataclass(frozen=True)
class Params:
    goal: int = 9
    max_steps_in_episode: int = 3


class Corridor:
    """Has gymnax's interface. As in its releases before 1.0, `done` includes the time limit."""

    default_params = Params()

    def reset_env(self, key, params):
        return jnp.zeros(1), State(0, 0)

    def step_env(self, key, state, action, params):
        state = State(state.position + action, state.time + 1)
        done = (state.position >= params.goal) | (state.time >= params.max_steps_in_episode)
        return jnp.array([state.position]), state, 0.0, done, {}

    def action_space(self, params):
        return SimpleNamespace(n=2)

    def observation_space(self, params):
        return SimpleNamespace(low=0, high=params.goal, shape=(1,), dtype=jnp.float32)


def get_positions(state, action, next_state):
    return [state.position, next_state.position]


@pytest.mark.parametrize(("params", "is_terminated"), [(None, False), (Params(goal=3), True)])
def test_only_a_natural_end_terminates_the_last_step(params, is_terminated):
    env = GymnasiumAdapter(from_gymnax(Corridor(), params, reward_fn=get_positions))
    env.reset()
    assert [env.step(1)[2:4] for _ in range(2)] == [(False, False)] * 2
    observation, reward, terminated, truncated, _ = env.step(1)
    assert (observation.tolist(), reward.tolist()) == ([3], [2, 3])
    assert (terminated, truncated) == (is_terminated, True)


def test_objectives_are_given_or_inferred_from_the_reward():
    def get_objectives(reward_fn, **options):
        return from_gymnax(Corridor(), reward_fn=reward_fn, **options).objectives

    assert get_objectives(get_positions) == ("objective_0", "objective_1")
    assert get_objectives(lambda *_: {"speed": 1, "comfort": 2}) == ("speed", "comfort")
    objectives = ["gain", Objective("loss", direction="minimize")]
    assert get_objectives(get_positions, objectives=objectives) == objectives


def test_composite_spaces_are_converted():
    env = Corridor()
    parts = SimpleNamespace(spaces=[SimpleNamespace(n=3), env.observation_space(Params())])
    env.action_space = lambda params: SimpleNamespace(spaces={"move": parts})
    expected = Dict(move=Tuple([Discrete(3), Box(0, 9, (1,))]))
    assert from_gymnax(env, reward_fn=get_positions).action_space == expected


def test_float_observations_override_a_declared_integer_dtype():
    env = Corridor()
    env.observation_space = lambda _: SimpleNamespace(low=0, high=9, shape=(1,), dtype=jnp.int32)
    assert from_gymnax(env, reward_fn=get_positions).observation_space.dtype == np.float32


class ForwardingWrapper:
    def __getattr__(self, name):
        return getattr(Corridor(), name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": (Corridor(), Params())}, "has no reset_env"),
        ({"env": Corridor}, "is a class"),
        ({"env": ForwardingWrapper()}, "without gymnax wrappers"),
        ({"params": {}}, "params.max_steps_in_episode is None"),
        ({"reward_fn": None}, "must be a function"),
        ({"reward_fn": lambda state: 0}, "reward_fn raised TypeError"),
        ({"reward_fn": lambda *_: np.zeros((2, 2))}, r"reward_fn returned .* shape \(2, 2\)"),
        ({"objectives": ["a", "b", "c"]}, r"reward_fn returned .* shape \(2,\)"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(SteelyardError, match=message):
        GymnasiumAdapter(from_gymnax(**{"env": Corridor(), "reward_fn": get_positions} | arguments))


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "expected_terminated"), [(4, False), (500, True)])
def test_a_real_episode_matches_gymnax(limit, expected_terminated):
    cartpole, params = pytest.importorskip("gymnax").make("CartPole-v1")
    params, key = params.replace(max_steps_in_episode=limit), jax.random.key(0)
    env = from_gymnax(cartpole, params, reward_fn=lambda old, _, new: [old.x, new.x])
    compiled = GymnasiumAdapter(env).compiled
    step = jax.jit(compiled.step)
    state, expected_state = compiled.create(key), cartpole.reset(key, params)[1]
    step_count, terminated = 0, False
    while not terminated and step_count < env.time_limit:
        state, observation, reward, terminated = step(state, 1, key)
        _, expected_state, *_, info = cartpole.step(key, expected_state, 1, params)
        step_count += 1
        np.testing.assert_allclose(observation, info["final_observation"], atol=1e-5)
        assert (terminated, reward[1]) == (info["terminated"], observation[0])
    assert terminated == expected_terminated != info["truncated"]
