"""The networks of PPO, and its deterministic policy."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from steelyard.agents.ppo.distribution import ActionLayout
from steelyard.nets.encoders import Encoder, encode_frame_stacks
from steelyard.nets.heads import FiLMMLP
from steelyard.preferences.weights import to_scaled_units
from steelyard.preprocessing.observations import ObservationPreprocessor


class ConditionedNetwork(eqx.Module):
    encoder: Encoder
    head: FiLMMLP

    def __call__(self, frame_stacks: Array, weights: Array) -> Array:
        """The outputs for (batch, frames, ...) normalized frames and (batch, m) scaled weights."""
        features = encode_frame_stacks(self.encoder, frame_stacks, frame_stacks.shape[1])
        # The square root separates small weights, whose ratios decide the behavior near a corner.
        return self.head(features[:, 0], 2 * jnp.sqrt(weights) - 1)


class ModePolicy(eqx.Module):
    """The most probable value of each component."""

    preprocessor: ObservationPreprocessor
    network: ConditionedNetwork
    return_scale: Array
    layout: ActionLayout = eqx.field(static=True)

    @property
    def memory_size(self) -> int:
        return self.preprocessor.memory_size

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        frame_stack = self.preprocessor.stack_frames(memory, observation)
        scaled_weights = to_scaled_units(weights, self.return_scale)[None]
        outputs = self.network(self.preprocessor.normalizer(frame_stack)[None], scaled_weights)
        action = self.layout.to_action(self.layout.make_distribution(outputs[0], mask).mode)
        return self.preprocessor.update_recurrent_state(frame_stack, action), action
