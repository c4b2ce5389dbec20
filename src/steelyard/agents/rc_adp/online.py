"""The paper's algorithm: temporal-difference learning by recursive least squares at every step."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.agents.rc_adp.base import ReservoirAgent, ReservoirAgentState
from steelyard.agents.rc_adp.critic import Critic
from steelyard.agents.rc_adp.metrics import METRIC_NAMES, average_metrics, sum_metrics
from steelyard.jax_utils.linalg import dot
from steelyard.nets.readout import RecursiveLeastSquares
from steelyard.preprocessing.running_statistics import RunningStatistics
from steelyard.types import Metrics, Transition

RLS_BLOCK_SIZE = 32
"""The number of rank-one covariance updates that are applied in one matrix product."""


class OnlineTrainState(NamedTuple):
    value_regression: RecursiveLeastSquares
    model_regression: RecursiveLeastSquares
    observation_statistics: RunningStatistics
    reward_statistics: RunningStatistics
    previous_reward: Array
    max_scalarized_reward: Array
    """The highest so far, to which `stop_at` refers."""
    is_stopped: Array
    """For each environment, whether its current episode has reached `stop_at`."""
    metric_sums: Array
    """The total of `sum_metrics` since the last `update`."""


@dataclass(frozen=True)
class OnlineAgent(ReservoirAgent):
    @property
    def update_period(self) -> int:
        return max(1, RLS_BLOCK_SIZE // self.run_spec.num_envs)

    def create_train_state(self, critic: Critic) -> OnlineTrainState:
        num_envs, objective_count = self.run_spec.num_envs, self.run_spec.objective_count
        block_size = self.update_period * num_envs
        observation_size, model_feature_count = critic.transition_model.shape
        return OnlineTrainState(
            value_regression=RecursiveLeastSquares.create(
                critic.readout.shape[-1], objective_count, self.config.ridge, block_size
            ),
            model_regression=RecursiveLeastSquares.create(
                model_feature_count, observation_size, self.config.model_ridge, block_size
            ),
            observation_statistics=RunningStatistics.create_empty(observation_size),
            reward_statistics=RunningStatistics.create_empty(objective_count),
            previous_reward=jnp.zeros((num_envs, objective_count)),
            max_scalarized_reward=jnp.float32(-jnp.finfo(jnp.float32).max),
            is_stopped=jnp.zeros(num_envs, bool),
            metric_sums=jnp.zeros(len(METRIC_NAMES) + 1),
        )

    def observe(self, state: ReservoirAgentState, transition: Transition) -> ReservoirAgentState:
        """Update the readout (eqs. 14 and 15) and the transition model with `transition`."""
        state = self.advance_reservoir(state, transition)
        inputs, gamma = transition.inputs, self.run_spec.gamma
        train_state, terminated, is_valid = self._apply_stop_rule(state.train_state, transition)
        train_state = self._update_statistics(train_state, transition, state.explorer.steps)
        mean_reward = train_state.reward_statistics.mean
        critic = replace(
            state.critic,
            normalizer=train_state.observation_statistics.normalizer,
            reward_std=train_state.reward_statistics.scale,
        )
        td_targets = jax.vmap(self._compute_td_target, (None, None, 0, 0, 0))(
            critic,
            mean_reward,
            state.memory,
            transition._replace(terminated=terminated),
            jnp.where(inputs.is_first[:, None], transition.reward, train_state.previous_reward),
        )
        value_regression, td_errors = _update_regression(
            train_state.value_regression, is_valid[:, None] * state.features, td_targets
        )
        model_features = jax.vmap(critic.compute_model_features)(
            critic.normalizer(inputs.observation), transition.action
        )
        model_regression, _ = _update_regression(
            train_state.model_regression,
            model_features,
            transition.next_observation - inputs.observation,
        )
        values = td_targets - td_errors + mean_reward / (1 - gamma)
        metric_sums = sum_metrics(
            (inputs.weights * td_errors).sum(1), (inputs.weights * values).sum(1), is_valid
        )
        return state._replace(
            critic=replace(
                critic,
                readout=value_regression.params[None],
                transition_model=model_regression.params,
            ),
            return_normalizer=state.return_normalizer.update(transition, gamma),
            train_state=train_state._replace(
                value_regression=value_regression,
                model_regression=model_regression,
                previous_reward=transition.reward,
                metric_sums=train_state.metric_sums + metric_sums,
            ),
        )

    def update(self, state: ReservoirAgentState, key: Array) -> tuple[ReservoirAgentState, Metrics]:
        """Apply the pending covariance updates. Each learned transition counts as one update."""
        train_state, forgetting = state.train_state, self.config.forgetting
        metric_sums = train_state.metric_sums
        train_state = train_state._replace(
            value_regression=train_state.value_regression.apply_pending_updates(forgetting),
            # No forgetting: transitions near one state do not determine ds/da elsewhere.
            model_regression=train_state.model_regression.apply_pending_updates(),
            metric_sums=jnp.zeros_like(metric_sums),
        )
        metrics = average_metrics(metric_sums, update_count=metric_sums[-1])
        return state._replace(train_state=train_state), metrics

    def _apply_stop_rule(
        self, train_state: OnlineTrainState, transition: Transition
    ) -> tuple[OnlineTrainState, Array, Array]:
        """Return the next state, `terminated` and `is_valid`, as modified by `config.stop_at`.

        Reaching the threshold terminates a transition, and invalidates the rest of its episode.
        """
        if self.config.stop_at is None:
            return train_state, transition.terminated, jnp.ones_like(transition.terminated)
        rewards = (transition.inputs.weights * transition.reward).sum(1)
        max_reward = jnp.maximum(train_state.max_scalarized_reward, rewards.max())
        is_at_target = rewards > max_reward - (1 - self.config.stop_at) * jnp.abs(max_reward)
        is_valid = transition.inputs.is_first | ~train_state.is_stopped
        train_state = train_state._replace(
            max_scalarized_reward=max_reward, is_stopped=~is_valid | is_at_target
        )
        return train_state, transition.terminated | is_at_target, is_valid

    def _update_statistics(
        self, train_state: OnlineTrainState, transition: Transition, steps: Array
    ) -> OnlineTrainState:
        """The readouts depend on these statistics, so they are frozen after `random_steps`."""
        observations, rewards = train_state.observation_statistics, train_state.reward_statistics
        is_warmup = (steps <= (self.config.random_steps or 0)) | (rewards.sample_count == 0)
        mask = jnp.broadcast_to(is_warmup, transition.terminated.shape)
        return train_state._replace(
            observation_statistics=observations.update(transition.inputs.observation, mask),
            reward_statistics=rewards.update(transition.reward, mask),
        )

    def _compute_td_target(
        self,
        critic: Critic,
        mean_reward: Array,
        memory: Array,
        transition: Transition,
        previous_reward: Array,
    ) -> Array:
        """Return U(k) + γ RC(k + 1) of eq. 14 for one transition, with centered rewards."""
        gamma = self.run_spec.gamma
        next_state = critic.normalizer(transition.next_observation)
        next_action = critic.greedy(memory, next_state, transition.inputs.weights)
        next_value = dot(critic.readout[0], critic.activity(memory, next_state, next_action))
        reward, terminal_value = transition.reward - mean_reward, -mean_reward / (1 - gamma)
        if self.config.actor == "lookahead":
            return reward + gamma * jnp.where(transition.terminated, terminal_value, next_value)
        # U(k) is the reward for entering state k, so that ascending J also ascends U.
        next_value = jnp.where(transition.terminated, reward + gamma * terminal_value, next_value)
        return previous_reward - mean_reward + gamma * next_value


def _update_regression(
    regression: RecursiveLeastSquares, features: Array, targets: Array
) -> tuple[RecursiveLeastSquares, Array]:
    """Add each environment's sample in sequence, and return the a priori errors too."""

    def add_sample(
        regression: RecursiveLeastSquares, sample: tuple[Array, Array]
    ) -> tuple[RecursiveLeastSquares, Array]:
        # XLA eliminates this as a common subexpression of `update`.
        error = sample[1] - dot(regression.params, sample[0])
        return regression.update(*sample), error

    return jax.lax.scan(add_sample, regression, (features, targets))
