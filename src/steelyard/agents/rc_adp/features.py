"""Adapts the critic's features to the stored transitions, and computes them for value iteration.

`transitions` has one leading axis, in time-major order, unless a function says otherwise.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.rc_adp.buffer import StoredTransitions
from steelyard.agents.rc_adp.critic import Critic
from steelyard.jax_utils.linalg import dot
from steelyard.nets.readout import LeastSquares
from steelyard.preprocessing.running_statistics import RunningStatistics

_MAX_DEPENDENCE_SAMPLES = 4_000
_MAX_DEPENDENCE_ERROR_RATIO = 0.9


def fit_transition_model(critic: Critic, transitions: StoredTransitions) -> Critic:
    """Return `critic` with its normalizer and its model of ds/da fitted to `transitions`."""
    observations, is_valid = transitions.observation, transitions.is_valid
    statistics = RunningStatistics.create_empty(observations.shape[1])
    normalizer = statistics.update(observations, is_valid).normalizer
    features = jax.vmap(critic.compute_model_features)(normalizer(observations), transitions.action)
    features = jnp.where(is_valid[:, None], features, 0)
    regression = LeastSquares.factorize(features, critic.config.model_ridge)
    transition_model = regression.solve(transitions.next_observation - observations).T
    return replace(critic, normalizer=normalizer, transition_model=transition_model)


def detect_action_dependent_rewards(critic: Critic, transitions: StoredTransitions) -> Array:
    """Return whether the action as an input predicts any reward better than its motion alone.

    If it does not, units that receive the action only fit noise, which the actor then maximizes.
    """
    stride = -(-len(transitions.is_valid) // _MAX_DEPENDENCE_SAMPLES)
    subset = jax.tree.map(lambda field: field[::stride], transitions)
    is_valid = subset.is_valid[:, None]
    states = jnp.where(is_valid, critic.normalizer(subset.observation), 0)
    statistics = RunningStatistics.create_empty(subset.reward.shape[1])
    normalizer = statistics.update(subset.reward, subset.is_valid).normalizer
    targets = jnp.where(is_valid, normalizer(subset.reward), 0)

    def compute_squared_errors(has_action_input: Array) -> Array:
        get_features = jax.vmap(critic.set_action_input(has_action_input).activity, (None, 0, 0))
        features = is_valid * get_features(jnp.zeros(critic.memory_size), states, subset.action)
        readout = LeastSquares.factorize(features, critic.config.ridge).solve(targets)
        return ((dot(features, readout) - targets) ** 2).sum(0)

    motion_errors, action_errors = jax.lax.map(compute_squared_errors, jnp.array([False, True]))
    return (action_errors < _MAX_DEPENDENCE_ERROR_RATIO * motion_errors).any()


def unroll_reservoir(critic: Critic, transitions: StoredTransitions) -> tuple[Array, Array]:
    """Return the features of each transition and the memory after it, with axes (time, num_envs).

    `transitions` has the same axes. Both results depend on the normalizer and transition model.
    """

    def step(memory: Array, transition: StoredTransitions) -> tuple[Array, tuple[Array, Array]]:
        state = jnp.where(transition.is_valid, critic.normalizer(transition.observation), 0)
        memory = jnp.where(transition.is_first, 0, memory)
        features = critic.activity(memory, state, transition.action)
        memory = critic.remember(features, transition.action)
        return memory, (features, memory)

    initial_memory = jnp.zeros((transitions.is_valid.shape[1], critic.memory_size))
    return jax.lax.scan(jax.vmap(step), initial_memory, transitions)[1]


def compute_candidate_features(
    critic: Critic, transitions: StoredTransitions, memory: Array, num_envs: int, key: Array
) -> Array:
    """Return features (transitions, candidate_count, units) of next actions in the next states.

    The last candidate is the action that was taken. The others are a Latin hypercube sample.
    """
    transition_count, action_size = transitions.action.shape
    stratum_count = critic.config.candidate_count - 1
    strata = np.tile(np.arange(stratum_count), (action_size, 1))
    strata = np.random.default_rng(0).permuted(strata, axis=1)
    offsets = jax.random.uniform(key, (transition_count, 1, action_size))
    sampled_actions = 2 * (strata.T + offsets) / stratum_count - 1
    # In many dimensions no sampled action is near the best one, but the action taken is.
    taken_actions = jnp.roll(transitions.action, -num_envs, axis=0)[:, None]
    candidates = jnp.concatenate([sampled_actions, taken_actions], axis=1)
    next_states = critic.normalizer(transitions.next_observation)
    next_states = jnp.where(transitions.is_valid[:, None], next_states, 0)
    return jax.vmap(jax.vmap(critic.activity, (None, None, 0)))(memory, next_states, candidates)
