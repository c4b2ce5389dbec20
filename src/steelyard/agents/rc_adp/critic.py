"""The reservoir critic, its transition model for ds/da, and the actors that maximize it.

Equation numbers are Oubbati et al.'s. Every method takes one unbatched sample.
"""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.rc_adp.actions import NormalizedActionSpace
from steelyard.agents.rc_adp.config import RCADP
from steelyard.jax_utils.linalg import dot
from steelyard.nets.reservoir import Reservoir, ReservoirConfig
from steelyard.preprocessing.running_statistics import Normalizer, RunningStatistics
from steelyard.specs import RunSpec

_MAX_INTERACTION_FEATURES = 256


class Critic(eqx.Module):
    """The value J of each objective under each anchor's policy. Calling it runs the greedy policy.

    A `state` is a normalized observation. `memory` holds W X(k-1) and the previous action.
    With the lookahead actor J also depends on the action: a unit receives either the state plus
    the change that the model predicts, or the state and the encoded action.
    """

    reservoir: Reservoir
    action_matrix: Array
    action_input_mask: Array
    """1 for the units that receive the action, and 0 for those that receive its `motion`."""
    normalizer: Normalizer
    transition_model: Array
    """(observation_size, model features): predicts the change of the observation."""
    readout: Array
    """(anchors, objectives, features): predicts J minus `mean_reward / (1 - gamma)`."""
    reward_std: Array
    config: RCADP = eqx.field(static=True)
    action_space: NormalizedActionSpace = eqx.field(static=True)

    @classmethod
    def create(cls, config: RCADP, run_spec: RunSpec, key: Array) -> Critic:
        """Return a critic with a random reservoir, and a zero readout and transition model."""
        reservoir_key, action_key = jax.random.split(key)
        (observation_size,), action_size = run_spec.observation_shape, run_spec.action_size
        reservoir_config = ReservoirConfig(
            size=config.size,
            spectral_radius=config.spectral_radius,
            connectivity=config.connectivity,
            input_connectivity=config.input_connectivity,
            input_scale=config.input_scale / observation_size**0.5,
            bias_scale=config.bias_scale,
        )
        feature_count = config.size + 2 * action_size * (config.actor == "steepest")
        action_matrix = jax.random.uniform(action_key, (config.size, 2 * action_size), minval=-1)
        critic = cls(
            reservoir=Reservoir(observation_size, reservoir_config, reservoir_key),
            action_matrix=config.action_scale / action_size**0.5 * action_matrix,
            action_input_mask=jnp.zeros(config.size),
            normalizer=RunningStatistics.create_empty(observation_size).normalizer,
            transition_model=jnp.zeros(()),
            readout=jnp.zeros((config.anchors or 1, run_spec.objective_count, feature_count)),
            reward_std=jnp.ones(run_spec.objective_count),
            config=config,
            action_space=NormalizedActionSpace(action_size, run_spec.angles),
        )
        features = critic.compute_model_features(
            jnp.zeros(observation_size), jnp.zeros(action_size)
        )
        transition_model = jnp.zeros((observation_size, len(features)))
        return replace(critic.set_action_input(True), transition_model=transition_model)

    def set_action_input(self, is_enabled: Array | bool) -> Critic:
        """Return a critic in which half of the units receive the action, or none does."""
        is_even_unit = np.arange(self.config.size) % 2 == 0
        return replace(self, action_input_mask=jnp.asarray(is_enabled * is_even_unit, jnp.float32))

    @property
    def memory_size(self) -> int:
        return self.config.size + self.action_space.size

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        state = self.normalizer(observation)
        action = self.greedy(memory, state, weights)
        return self.remember(self.activity(memory, state, action), action), action

    def activity(self, memory: Array, state: Array, action: Array | None = None) -> Array:
        """Compute the readout's features: the reservoir activations X(k) of eq. 13.

        The steepest actor appends the encoded previous action, on which the reward may depend.
        """
        input_matrix, size = self.reservoir.input_matrix, self.config.size
        preactivation = dot(input_matrix, state) + memory[:size] + self.reservoir.bias
        if action is not None and self.config.actor == "lookahead":
            motion_input = dot(input_matrix, self.motion(state, action))
            action_input = dot(self.action_matrix, self.action_space.encode_action(action))
            preactivation += jnp.where(self.action_input_mask > 0, action_input, motion_input)
        activations = jnp.tanh(preactivation)
        if self.config.actor == "steepest":
            return jnp.concatenate([activations, self.action_space.encode_action(memory[size:])])
        return activations

    def remember(self, activity: Array, action: Array) -> Array:
        """Compute the next `memory`: the recurrent input W X(k) of eq. 13, and `action`."""
        recurrent_input = dot(self.reservoir.recurrent_matrix, activity[: self.config.size])
        return jnp.concatenate([recurrent_input, action])

    def compute_model_features(self, state: Array, action: Array) -> Array:
        """Return the transition model's regressors: the action features, then 1 and `state`."""
        return jnp.concatenate([self._compute_action_features(state, action), jnp.ones(1), state])

    def motion(self, state: Array, action: Array) -> Array:
        """Predict the part of the change of `state` that depends on `action`."""
        features = self._compute_action_features(state, action)
        return dot(self.transition_model[:, : len(features)], features) / self.normalizer.std

    def gradient(self, activity: Array, readout: Array) -> Array:
        """Compute dJ/ds for a scalarized `readout` (eqs. 19–23)."""
        return dot((readout * (1 - activity**2))[: self.config.size], self.reservoir.input_matrix)

    def greedy(self, memory: Array, state: Array, weights: Array) -> Array:
        """Select the action of `config.actor` for `weights`, without exploration."""
        action_space, size = self.action_space, self.config.size
        readouts = (weights[:, None] * self.readout).sum(1)  # Eq. 16, for each anchor.
        if self.config.actor == "lookahead":
            return action_space.find_best_action(
                lambda action: dot(readouts, self.activity(memory, state, action)).max()
            )
        state_gradient = self.gradient(self.activity(memory, state), readouts[0])

        def predict_value_change(action: Array) -> Array:
            return dot(state_gradient, self.motion(state, action))

        if self.config.actor == "steepest":
            action_readout = readouts[0, size:]
            return action_space.find_best_action(
                lambda action: (
                    predict_value_change(action)
                    + dot(action_readout, action_space.encode_action(action))
                )
            )
        previous_action = memory[size:]
        step_size = self.config.step_size / dot(weights, self.reward_std)
        action_gradient = jax.grad(predict_value_change)(previous_action)  # Eq. 18.
        return action_space.project_action(previous_action + step_size * action_gradient)  # Eq. 17.

    def _compute_action_features(self, state: Array, action: Array) -> Array:
        """Return the encoded action and, if there are few, its products with `state`."""
        encoded_action = self.action_space.encode_action(action)
        if len(state) * len(encoded_action) > _MAX_INTERACTION_FEATURES:
            return encoded_action
        return jnp.concatenate([encoded_action, jnp.outer(state, encoded_action).ravel()])
