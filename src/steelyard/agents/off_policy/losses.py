"""Losses and replay priorities for vector-valued TD errors."""

import jax.numpy as jnp
from jax import Array

from steelyard.types import Metrics

# Added to every priority, so that every sequence can be sampled.
MIN_PRIORITY = 0.01


def scalarize(values: Array, weights: Array) -> Array:
    """w·v, for `values` (..., batch, time, objectives) and `weights` (batch, objectives).

    Values with one component are already scalarized.
    """
    return (values * weights[:, None]).sum(-1) if values.shape[-1] > 1 else values[..., 0]


def compute_squared_errors(
    td_errors: Array, weights: Array, vector_loss_weight: Array | float
) -> Array:
    """(w·δ)² + vector_loss_weight · mean(δ²), for each transition.

    Only w·Q determines the action. The components of Q are discontinuous in w where the optimal
    policy changes, while w·Q is continuous: a loss on the components alone spends the network's
    capacity on those discontinuities, and leaves near-ties between actions to noise. They keep a
    small weight, because they generalize from one w to another.
    """
    return scalarize(td_errors, weights) ** 2 + vector_loss_weight * (td_errors**2).mean(-1)


def compute_sequence_priorities(error_magnitudes: Array, is_valid: Array) -> Array:
    """Each sequence's mean error over its valid transitions, plus `MIN_PRIORITY`."""
    return (error_magnitudes * is_valid).sum(1) / jnp.maximum(is_valid.sum(1), 1) + MIN_PRIORITY


def compute_root_loss_priorities(losses: Array, is_valid: Array) -> Array:
    """Priorities proportional to the error magnitude, from squared-error `losses` (batch, time)."""
    return compute_sequence_priorities(jnp.sqrt(losses), is_valid)


def compute_value_metrics(
    q_values: Array, td_errors: Array, weights: Array, is_valid: Array
) -> Metrics:
    """The means of w·Q and |w·δ| over valid transitions. Both are (batch, time, objectives)."""
    valid_count = jnp.maximum(is_valid.sum(), 1)
    return {
        "q_value": scalarize(q_values, weights).sum(where=is_valid) / valid_count,
        "td_error": jnp.abs(scalarize(td_errors, weights)).sum(where=is_valid) / valid_count,
    }
