"""The losses of soft actor-critic (Haarnoja et al., 2018), for a vector critic.

Values have axes (batch, time, objectives). `twin_q` has a further leading axis of the two critics.
"""

import jax.numpy as jnp
from jax import Array

from steelyard.agents.off_policy.losses import compute_squared_errors, scalarize


def combine_twin_values(twin_q: Array, weights: Array, pessimism: Array | float) -> Array:
    """Interpolate from the twin critics' mean (0) to their minimum (1).

    The minimum is the whole vector of the critic with the lower w·Q, which generalizes clipped
    double Q-learning (Fujimoto et al., 2018).
    """
    first, second = scalarize(twin_q, weights)[..., None]
    minimum = jnp.where(first < second, twin_q[0], twin_q[1])
    return pessimism * minimum + (1 - pessimism) * twin_q.mean(0)


def compute_td_targets(rewards: Array, discounts: Array, next_values: Array) -> Array:
    """y = r + γ Q_target(s', a'), without SAC's entropy term, so that Q is a vector of returns."""
    return rewards + discounts[..., None] * next_values


def compute_critic_losses(
    twin_q: Array, td_targets: Array, weights: Array, vector_loss_weight: float
) -> Array:
    """J_Q for each transition: the squared error of δ = y - Q(s, a), averaged over the twins."""
    return compute_squared_errors(td_targets - twin_q, weights, vector_loss_weight).mean(0)


def compute_actor_loss(twin_q: Array, weights: Array, entropy: Array, temperature: Array) -> Array:
    """J_π = -(E[w·Q(s, a)] + α H), for reparameterized actions a and the twins' mean Q."""
    return -(scalarize(twin_q.mean(0), weights).mean() + temperature * entropy)


def compute_temperature_loss(
    log_temperature: Array, entropy: Array, target_entropy: float
) -> Array:
    """J_α = log α · (H - H_target), which lowers α while the entropy is above its target."""
    return log_temperature * (entropy - target_entropy)
