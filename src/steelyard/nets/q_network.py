"""The dueling Q-network (Wang et al., 2016), with a vector of values for each action."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from steelyard.nets.encoders import Encoder, encode_frame_stacks
from steelyard.nets.heads import DuelingStreams, FiLMMLP


class QNetwork(eqx.Module):
    encoder: Encoder
    head: FiLMMLP | DuelingStreams
    frame_count: int = eqx.field(static=True)
    action_count: int = eqx.field(static=True)
    is_conditioned: bool = eqx.field(static=True)
    """If False, the head receives zeros instead of the objective weights."""

    def __call__(self, frame_sequence: Array, weights: Array) -> Array:
        """Q values (batch, time, actions, values) for frames (batch, time, ...) and weights."""
        conditioning = weights if self.is_conditioned else jnp.zeros_like(weights)
        features = encode_frame_stacks(self.encoder, frame_sequence, self.frame_count)
        outputs = self.head(features, conditioning[:, None])
        outputs = outputs.reshape(*outputs.shape[:-1], 1 + self.action_count, -1)
        value, advantages = outputs[..., :1, :], outputs[..., 1:, :]
        return value + advantages - advantages.mean(-2, keepdims=True)
