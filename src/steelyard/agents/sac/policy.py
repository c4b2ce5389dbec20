"""The deterministic policy of a Gaussian actor."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from steelyard.nets.actor_critic import GaussianActor
from steelyard.preferences.weights import to_scaled_units
from steelyard.preprocessing.observations import ObservationPreprocessor


class MeanActionPolicy(eqx.Module):
    preprocessor: ObservationPreprocessor
    network: GaussianActor
    return_scale: Array

    @property
    def memory_size(self) -> int:
        return self.preprocessor.memory_size

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        frame_stack = self.preprocessor.stack_frames(memory, observation)
        scaled_weights = to_scaled_units(weights, self.return_scale)[None]
        mean, _ = self.network(self.preprocessor.normalizer(frame_stack)[None], scaled_weights)
        action = jnp.tanh(mean[0, 0])
        return self.preprocessor.update_recurrent_state(frame_stack, action), action
