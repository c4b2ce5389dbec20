from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

from steelyard import SteelyardError, from_brax
from steelyard.envs.adapter import GymnasiumAdapter


class State(NamedTuple):
    obs: Any
    done: Any
    metrics: dict
    steps: Any = 0


class Slider:
    """Has Brax's interface, and likewise updates `metrics` in place. It ends at position 4."""

    action_size = 1

    def reset(self, rng):
        assert rng.shape == (2,)
        return State({"position": jnp.zeros(1)}, 0.0, {"position": 0.0})

    def step(self, state, action):
        position = state.obs["position"] + action
        state.metrics.update(position=position[0])
        return state._replace(obs={"position": position}, done=1.0 * (position[0] >= 4))


class Wrapper:
    action_size = 1

    def __init__(self, env, **attributes):
        vars(self).update(attributes, env=env)

    def reset(self, rng):
        return self.env.reset(rng)


class EpisodeWrapper(Wrapper):
    def step(self, state, action):
        for _ in range(self.action_repeat):
            state = self.env.step(state, action)
        steps = state.steps + self.action_repeat
        return state._replace(
            steps=steps, done=jnp.maximum(state.done, steps >= self.episode_length)
        )


class AutoResetWrapper(Wrapper):
    def step(self, state, action):
        state = self.env.step(state, action)
        return state._replace(obs=jax.tree.map(lambda x: x * (1 - state.done), state.obs))


class DomainRandomizationVmapWrapper(AutoResetWrapper):
    pass


def get_positions(state, action, next_state):
    return [state.metrics["position"], next_state.metrics["position"]]


def test_wrappers_neither_reset_the_last_state_nor_terminate_at_the_time_limit():
    wrapped = AutoResetWrapper(EpisodeWrapper(Slider(), episode_length=4, action_repeat=2))
    env = GymnasiumAdapter(from_brax(wrapped, reward_fn=get_positions))
    for speed, is_terminated in [(0.5, False), (1, True)]:
        env.reset()
        assert env.step([speed])[2:4] == (False, False)
        observation, reward, terminated, truncated, _ = env.step([speed])
        assert (observation["position"], reward.tolist()) == (4 * speed, [2 * speed, 4 * speed])
        assert (terminated, truncated) == (is_terminated, True)
    assert wrapped.env.episode_length == 4


def test_the_spaces_and_time_limit_of_an_unwrapped_environment():
    env = from_brax(Slider(), reward_fn=get_positions)
    assert env.observation_space == Dict(position=Box(-np.inf, np.inf, (1,)))
    assert (env.action_space, env.time_limit) == (Box(-1, 1, (1,)), 1000)
    assert from_brax(Slider(), reward_fn=get_positions, time_limit=7).time_limit == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "ant"}, "has no reset"),
        ({"env": DomainRandomizationVmapWrapper(Slider())}, "without that wrapper"),
        ({"time_limit": 0}, "time_limit is 0"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(SteelyardError, match=message):
        from_brax(**{"env": Slider(), "reward_fn": get_positions} | arguments)


@pytest.mark.slow
def test_a_real_episode_matches_brax():
    envs, key = pytest.importorskip("brax.envs"), jax.random.key(0)
    wrapped = envs.create("inverted_pendulum", episode_length=2, batch_size=8, backend="positional")
    env = from_brax(wrapped, reward_fn=lambda old, _, new: [old.obs[0], new.obs[0]])
    compiled = GymnasiumAdapter(env).compiled
    step, step_expected = jax.jit(compiled.step), jax.jit(wrapped.unwrapped.step)
    state, expected = jax.jit(compiled.create)(key), jax.jit(wrapped.unwrapped.reset)(key)
    terminations, action = [], np.float32([0.3])
    while not any(terminations):
        state, observation, reward, terminated = step(state, action, key)
        previous, expected = expected, step_expected(expected, action)
        np.testing.assert_allclose(observation, expected.obs, atol=1e-3)
        np.testing.assert_allclose(reward, [previous.obs[0], expected.obs[0]], atol=1e-3)
        assert terminated == expected.done
        terminations.append(terminated)
    assert len(terminations) > env.time_limit == 2
