"""A fake agent that records its calls, and bandit environments with known returns."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from steelyard.envs.adapter import GymnasiumAdapter
from steelyard.envs.compiled import CompiledEnv, Outcome
from steelyard.envs.factory import EnvFactory
from steelyard.policy.calibration_table import CalibrationTable
from steelyard.policy.policy import Policy
from steelyard.preferences.parsing import make_schedule
from steelyard.specs import RunSpec
from steelyard.training.episode_statistics import Episodes
from steelyard.training.runner_state import (
    make_empty_input,
    make_empty_step_result,
    make_transition,
)
from steelyard.training.trainer import Trainer
from steelyard.types import Transition

ACT, UPDATE, OBSERVE = 1, 2, 3
REWARDS = np.array([[1, 0], [0, 1], [0.7, 0.7]], np.float32)
OBSERVATION_SPACE = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
RETURN_SCALE = np.array([1, 4], np.float32)


def make_unbounded_table(weights, returns):
    """A calibration table that always uses its best anchor."""
    columns = weights, returns, 1e30, np.zeros(np.shape(weights)[1])
    return CalibrationTable._make(np.asarray(column, np.float32) for column in columns)


class GreedyPolicy(eqx.Module):
    """Maximizes the scalarized `q_values`. Its memory counts the episode's steps."""

    q_values: jax.Array
    weights: jax.Array
    max_steps: jax.Array
    """After this many steps it always takes action 0."""
    memory_size: ClassVar[int] = 1

    def __call__(self, memory, observation, weights, mask):
        values = self.q_values @ weights
        values = jnp.where(mask, values, -jnp.inf) if len(mask) else values
        return memory + 1, jnp.where(memory[0] < self.max_steps, values.argmax(), 0)


class FakeAgentState(NamedTuple):
    calls: jax.Array
    """The first calls, each as ACT, UPDATE or OBSERVE."""
    call_count: jax.Array
    transitions: Transition
    transition_count: jax.Array
    q_values: jax.Array


@dataclass(frozen=True, kw_only=True)
class FakeAgentConfig(AgentConfig):
    name: ClassVar[str] = "recorder"
    action_type: ClassVar[str] = "discrete"
    capacity: int = 1200
    learning_rate: float = 1e-4
    conditioned: bool = True
    deferred: bool = False
    on_policy: bool = False

    @property
    def can_defer_observe(self):
        return self.deferred

    @property
    def updates_after_observe(self):
        return self.on_policy

    @property
    def is_weight_conditioned(self):
        return self.conditioned

    @property
    def uses_calibration(self):
        return True


@dataclass(frozen=True)
class FakeAgent:
    config: FakeAgentConfig
    run_spec: RunSpec
    update_period: int = 2

    def init(self, key):
        inputs = make_empty_input(self.run_spec)
        action = np.zeros(self.run_spec.num_envs, np.int32)
        extras = compute_extras(inputs.observation, action)
        example = make_transition(inputs, action, extras, make_empty_step_result(self.run_spec))
        transitions = jax.tree.map(
            lambda leaf: jnp.zeros((self.config.capacity, *leaf.shape), leaf.dtype), example
        )
        return FakeAgentState(
            jnp.zeros(64, jnp.int32), jnp.array(0), transitions, jnp.array(0), jnp.array(REWARDS)
        )

    def act(self, state, inputs, key):
        is_allowed = (
            inputs.mask if self.run_spec.has_action_masks else np.ones((self.run_spec.num_envs, 3))
        )
        action = jax.random.categorical(key, jnp.log(is_allowed * 1.0))
        return _record_call(state, ACT), action, compute_extras(inputs.observation, action)

    def observe(self, state, transition):
        index = state.transition_count
        transitions = jax.tree.map(
            lambda column, row: column.at[index].set(row), state.transitions, transition
        )
        state = state._replace(transitions=transitions, transition_count=index + 1)
        return _record_call(state, OBSERVE)

    def update(self, state, key):
        """Reports `transition_count % 3` gradient steps, with `transition_count` as their loss."""
        change = jax.random.uniform(key, REWARDS.shape) + state.transitions.reward.mean()
        q_values = state.q_values * (1 + self.config.learning_rate * change)
        update_count = jnp.float32(state.transition_count % 3)
        loss = jnp.where(update_count > 0, state.transition_count, jnp.nan)
        metrics = {"update_count": update_count, "loss": loss}
        return _record_call(state, UPDATE)._replace(q_values=q_values), metrics

    def get_policy(self, state):
        return GreedyPolicy(state.q_values, jnp.array([0.9, 0.1]), jnp.float32(1e9))

    def get_return_scale(self, state):
        return jnp.array(RETURN_SCALE)


registry.register_agent(FakeAgentConfig, FakeAgent)


def compute_extras(observation, action):
    return {"action": action + 10, "observation": -observation}


def assert_extras_match(transitions):
    """Each transition has the extras that `act` returned for its observation and action."""
    expected = compute_extras(transitions.inputs.observation, transitions.action)
    assert_same_arrays(transitions.extras, expected)


def _record_call(state, call):
    calls = jnp.where(jnp.arange(len(state.calls)) == state.call_count, call, state.calls)
    return state._replace(calls=calls, call_count=state.call_count + 1)


def get_transitions(state):
    """The transitions that the agent observed, indexed by vector step and environment."""
    return jax.tree.map(
        lambda column: np.array(column)[: int(state.transition_count)], state.transitions
    )


@dataclass(frozen=True)
class JaxBandit(CompiledEnv):
    """Each action's reward is its row of `REWARDS`. Observes (episode step, uniform sample)."""

    time_limit: int = 3
    noise: float = 0.0
    termination_probability: float = 0.0
    nan_field: str = ""
    objectives = ("left", "right")
    observation_space = OBSERVATION_SPACE
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, previous, key):
        return jnp.int32(0), jnp.array([0, jax.random.uniform(key)])

    def step(self, state, action, key):
        samples = jax.random.uniform(key, (4,))
        episode_step = state + 1
        values = {
            "observation": jnp.array([episode_step, samples[0]]),
            "reward": jnp.array(REWARDS)[action] + self.noise * (2 * samples[1:3] - 1),
        }
        if self.nan_field:
            value = values[self.nan_field]
            values[self.nan_field] = value.at[1].set(
                jnp.where(episode_step == 2, jnp.nan, value[1])
            )
        return Outcome(episode_step, terminated=samples[3] < self.termination_probability, **values)

    def render(self, state):
        return np.zeros((1, 1, 3), np.uint8)


class GymnasiumBandit(gymnasium.Env):
    """The dynamics of the `JaxBandit` in `jax_env`, as a Gymnasium environment."""

    objectives = JaxBandit.objectives
    observation_space = OBSERVATION_SPACE
    action_space = JaxBandit.action_space
    reward_space = OBSERVATION_SPACE

    def __init__(self, jax_env, masked=False):
        self.jax_env, self.masked = jax_env, masked
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode_step = 0
        return np.array([0, self.np_random.random()], np.float32), self._make_info()

    def step(self, action):
        assert self._make_info().get("action_mask", [1, 1, 1])[action]
        samples = self.np_random.random(4)
        self.episode_step += 1
        self.steps += 1
        values = {
            "observation": np.array([self.episode_step, samples[0]], np.float32),
            "reward": REWARDS[action] + self.jax_env.noise * (2 * samples[1:3] - 1),
        }
        if self.jax_env.nan_field and self.episode_step == 2:
            values[self.jax_env.nan_field][1] = np.nan
        done_flags = (
            samples[3] < self.jax_env.termination_probability,
            self.episode_step >= self.jax_env.time_limit,
        )
        return *values.values(), *done_flags, self._make_info()

    def _make_info(self):
        return {"action_mask": np.arange(3) != self.episode_step % 3} if self.masked else {}


def make_jax_factory(jax_env):
    return lambda: GymnasiumAdapter(jax_env)


def make_gymnasium_factory(jax_env, masked=False):
    return lambda: GymnasiumBandit(jax_env, masked)


def make_trainer(env, steps, *, num_envs=4, weights=None, seed=0, restored=None, **options):
    env_factory = EnvFactory(env)
    spaces = env_factory.infer_spaces()
    run_spec = spaces.make_run_spec(gamma=0.5, num_envs=num_envs, steps=steps)
    schedule = make_schedule(weights, spaces.objectives, seed)
    return Trainer(
        env_factory, spaces, FakeAgentConfig(**options), run_spec, schedule, seed, restored=restored
    )


def run_to_completion(trainer):
    chunks = []
    with trainer:
        while not trainer.is_finished:
            chunks.append(trainer.advance().episodes)
    return Episodes(*map(np.concatenate, zip(*chunks, strict=True)))


def make_policy(
    env,
    *,
    q_values=REWARDS,
    max_steps=1e9,
    steps=1000,
    scale=RETURN_SCALE,
    num_envs=4,
    calibration_table=None,
    **options,
):
    spaces = EnvFactory(env).infer_spaces()
    policy_fn = GreedyPolicy(np.float32(q_values), np.float32([0.9, 0.1]), np.float32(max_steps))
    run_spec = spaces.make_run_spec(gamma=0.5, num_envs=num_envs, steps=steps)
    return Policy(FakeAgentConfig(**options), run_spec, spaces, policy_fn, scale, calibration_table)


def replace_q_values(policy, q_values):
    policy_fn = eqx.tree_at(
        lambda fn: fn.q_values, policy.controller.policy_fn, np.float32(q_values)
    )
    return Policy(policy.config, policy.run_spec, policy.spaces, policy_fn, policy.return_scale)


def assert_same_arrays(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name, strict=True)
