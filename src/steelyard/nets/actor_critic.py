"""The weight-conditioned actor and vector-valued critic for continuous actions."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from steelyard.nets.encoders import Encoder, encode_frame_stacks
from steelyard.nets.heads import FiLMMLP

MIN_LOG_STD, MAX_LOG_STD = -5.0, 1.0


class GaussianActor(eqx.Module):
    """A tanh-squashed Gaussian policy (Haarnoja et al., 2018, appendix C)."""

    encoder: Encoder
    head: FiLMMLP
    frame_count: int = eqx.field(static=True)

    def __call__(self, frame_sequence: Array, weights: Array) -> tuple[Array, Array]:
        """The pre-tanh mean and log standard deviation, each (batch, time, action_size)."""
        features = encode_frame_stacks(self.encoder, frame_sequence, self.frame_count)
        mean, raw_log_std = jnp.split(self.head(features, weights[:, None]), 2, -1)
        log_std_range = MAX_LOG_STD - MIN_LOG_STD
        return mean, MIN_LOG_STD + log_std_range * (jnp.tanh(raw_log_std + 0.7) + 1) / 2

    def sample_actions(
        self, frame_sequence: Array, weights: Array, noise: Array
    ) -> tuple[Array, Array]:
        """Return actions in [-1, 1] and their log-probabilities, for standard normal `noise`."""
        mean, log_std = self(frame_sequence, weights)
        actions = jnp.tanh(mean + jnp.exp(log_std) * noise)
        gaussian_log_probs = -0.5 * noise**2 - log_std - 0.5 * jnp.log(2 * jnp.pi)
        return actions, (gaussian_log_probs - jnp.log(1 - actions**2 + 1e-6)).sum(-1)


class TwinCritic(eqx.Module):
    """Two Q heads on one encoder (Fujimoto et al., 2018)."""

    encoder: Encoder
    q_heads: tuple[FiLMMLP, FiLMMLP]
    frame_count: int = eqx.field(static=True)

    def __call__(self, frame_sequence: Array, actions: Array, weights: Array) -> Array:
        """Q values of shape (2, batch, time, objectives)."""
        features = encode_frame_stacks(self.encoder, frame_sequence, self.frame_count)
        inputs = jnp.concatenate([features, 2 * actions], -1)
        return jnp.stack([head(inputs, weights[:, None]) for head in self.q_heads])
