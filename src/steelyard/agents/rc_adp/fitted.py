"""One critic for all weights: fitted value iteration for several anchor weights at once.

The actor uses generalized policy improvement: it selects the action with the highest scalarized
value under any anchor's readouts.
"""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.rc_adp.base import ReservoirAgent, ReservoirAgentState
from steelyard.agents.rc_adp.buffer import StoredTransitions, TransitionBuffer
from steelyard.agents.rc_adp.critic import Critic
from steelyard.agents.rc_adp.features import (
    compute_candidate_features,
    detect_action_dependent_rewards,
    fit_transition_model,
    unroll_reservoir,
)
from steelyard.agents.rc_adp.metrics import average_metrics, sum_metrics
from steelyard.jax_utils.linalg import dot
from steelyard.nets.readout import LeastSquares
from steelyard.preferences.weights import generate_simplex_weights, to_user_units
from steelyard.preprocessing.return_normalizer import compute_effective_horizon
from steelyard.preprocessing.running_statistics import RunningStatistics
from steelyard.types import Metrics, Transition


@dataclass(frozen=True)
class FittedAgent(ReservoirAgent):
    @property
    def update_period(self) -> int:
        return -(-(self.config.refit_steps or 1) // self.run_spec.num_envs)

    def create_train_state(self, critic: Critic) -> TransitionBuffer:
        return TransitionBuffer.create_empty(self.config.capacity or 1, self.run_spec)

    def observe(self, state: ReservoirAgentState, transition: Transition) -> ReservoirAgentState:
        return self.advance_reservoir(state, transition)._replace(
            return_normalizer=state.return_normalizer.update(transition, self.run_spec.gamma),
            train_state=state.train_state.add(transition),
        )

    def update(self, state: ReservoirAgentState, key: Array) -> tuple[ReservoirAgentState, Metrics]:
        """Refit the critic from zero, which counts as one update."""
        config, gamma = self.config, self.run_spec.gamma
        buffer = state.train_state.sort_by_time()
        transitions = _merge_leading_axes(buffer.transitions)
        critic = fit_transition_model(state.critic, transitions)
        rewards_depend_on_action = detect_action_dependent_rewards(critic, transitions)
        critic = critic.set_action_input(rewards_depend_on_action)
        features, memory = _merge_leading_axes(unroll_reservoir(critic, buffer.transitions))
        horizon = compute_effective_horizon(gamma)
        readout, metric_sums = _iterate_values(
            transitions,
            LeastSquares.factorize(features * transitions.is_valid[:, None], config.ridge),
            compute_candidate_features(critic, transitions, memory, self.run_spec.num_envs, key),
            to_user_units(self._generate_anchor_weights(), self.get_return_scale(state)),
            gamma,
            # A SARSA backup would attribute the cost of exploratory actions to the greedy policy.
            sarsa_fraction=jnp.where(rewards_depend_on_action, 0, config.sarsa_fraction),
            sweep_count=min(max(horizon, config.min_sweeps), config.max_sweeps),
        )
        # Return the rotated buffer. If it were unchanged, XLA would find most of this update
        # loop-invariant, and hoist it out of the runner's conditional loop to run at every step.
        state = state._replace(critic=replace(critic, readout=readout), train_state=buffer)
        return state, average_metrics(metric_sums, update_count=transitions.is_valid.any())

    def _generate_anchor_weights(self) -> np.ndarray:
        """Return the center of the simplex, its vertices, then evenly distributed points."""
        anchor_count, objective_count = self.config.anchors or 1, self.run_spec.objective_count
        center, vertices = np.full(objective_count, 1 / objective_count), np.eye(objective_count)
        other_weights = generate_simplex_weights(anchor_count, objective_count)
        return np.vstack([center, vertices, other_weights], dtype=np.float32)[:anchor_count]


def _iterate_values(
    transitions: StoredTransitions,
    regression: LeastSquares,
    candidate_features: Array,
    anchor_weights: Array,
    gamma: float,
    sarsa_fraction: Array,
    sweep_count: int,
) -> tuple[Array, Array]:
    """Solve the Bellman equation (eq. 10) for each anchor, with a partly SARSA backup.

    Returns readouts (anchors, objectives, units), and `sum_metrics` for the last sweep.
    """
    transition_count, candidate_count, unit_count = candidate_features.shape
    is_valid = transitions.is_valid[:, None]
    statistics = RunningStatistics.create_empty(anchor_weights.shape[1])
    mean_reward = statistics.update(transitions.reward, transitions.is_valid).mean
    # Rewards are centered, which shifts every value, and so a terminal state's, by this amount.
    terminal_value = -mean_reward / (1 - gamma)
    rewards = jnp.where(is_valid, transitions.reward - mean_reward, 0)
    # No policy's value is outside these bounds, and bootstrapping would amplify such an estimate.
    bounds = jnp.vstack([rewards / (1 - gamma), terminal_value * transitions.terminated.any()])
    min_value, max_value = bounds.min(0), bounds.max(0)

    def run_sweep(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        values = dot(candidate_features.reshape(-1, unit_count), carry[0])
        values = values.reshape(transition_count, candidate_count, *anchor_weights.shape)
        scalarized_values = (values * anchor_weights).sum(-1, keepdims=True)
        greedy_indices = jnp.argmax(scalarized_values, axis=1, keepdims=True)
        greedy_values = jnp.take_along_axis(values, greedy_indices, axis=1)[:, 0]
        next_values = greedy_values + sarsa_fraction * (values[:, -1] - greedy_values)
        next_values = jnp.clip(next_values, min_value, max_value)
        next_values = jnp.where(transitions.terminated[:, None, None], terminal_value, next_values)
        td_targets = (rewards[:, None] + gamma * next_values).reshape(transition_count, -1)
        return regression.solve(td_targets), td_targets

    def scalarize_values(values: Array) -> Array:
        return (values.reshape(-1, *anchor_weights.shape) * anchor_weights).sum(-1)

    output_size = anchor_weights.size
    initial_carry = jnp.zeros((unit_count, output_size)), jnp.zeros((transition_count, output_size))
    readout, td_targets = jax.lax.fori_loop(0, sweep_count, run_sweep, initial_carry)
    values = scalarize_values(dot(regression.features, readout))
    metric_sums = sum_metrics(
        scalarize_values(td_targets) - values,
        values - dot(anchor_weights, terminal_value),
        is_valid,
    )
    return readout.T.reshape(*anchor_weights.shape, unit_count), metric_sums


def _merge_leading_axes[T](tree: T) -> T:
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), tree)
