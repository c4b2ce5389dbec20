"""Advantage estimation and the losses of PPO."""

import jax.numpy as jnp
from jax import Array, lax

_MIN_RATE = 0.01


def compute_gae(td_errors: Array, trace_discounts: Array) -> Array:
    """A_t = δ_t + γλ A_{t+1}, along the first axis (Schulman et al., 2016, equation 16).

    `trace_discounts` holds γλ, or 0 where the next step belongs to another episode.
    """

    def accumulate(next_advantage: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = step[0] + step[1] * next_advantage
        return advantage, advantage

    steps = td_errors, trace_discounts
    return lax.scan(accumulate, jnp.zeros_like(td_errors[0]), steps, reverse=True)[1]


def normalize_advantages(advantages: Array, loss_weights: Array) -> Array:
    """Center (time, environment) advantages, and give each environment a mean square of about 1.

    Each has its own weights, and the advantages under some weights are far smaller than under
    others. With one scale for the batch, the entropy bonus would outweigh them.
    """
    counts = jnp.maximum(loss_weights.sum(0), 1)
    mean_squares = (loss_weights * advantages**2).sum(0) / counts
    scaled = advantages * lax.rsqrt(mean_squares + 0.01 * mean_squares.mean() + 1e-20)
    return loss_weights * (scaled - (loss_weights * scaled).sum() / counts.sum())


def compute_clipped_losses(log_ratios: Array, advantages: Array, clip_range: float) -> Array:
    """The negated clipped surrogate objective (Schulman et al., 2017, equation 7)."""
    ratios = jnp.exp(jnp.minimum(log_ratios, 10))
    clipped_ratios = jnp.clip(ratios, 1 - clip_range, 1 + clip_range)
    return -jnp.minimum(ratios * advantages, clipped_ratios * advantages)


def compute_bound_losses(means: Array) -> Array:
    """Keeps Gaussian means near [-1, 1]. Far outside, clipping would hide every sample's effect."""
    return (jnp.maximum(jnp.abs(means) - 1.2, 0) ** 2).sum(-1)


def adapt_rate(rate: Array, kl_divergence: Array, target_kl: float) -> Array:
    """Moves `rate` toward the one that gives `target_kl`, which is quadratic in it.

    The floor keeps a divergence that the rate did not cause from stopping learning.
    """
    factor = jnp.sqrt(target_kl / jnp.maximum(kl_divergence, 1e-12))
    return jnp.maximum(rate * jnp.clip(factor, 2 / 3, 3 / 2), _MIN_RATE)
