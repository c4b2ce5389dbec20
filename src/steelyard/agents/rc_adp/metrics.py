"""Training metrics of the value regression, scalarized and in the environment's reward units."""

import jax.numpy as jnp
from jax import Array

from steelyard.types import Metrics

METRIC_NAMES = ("loss", "td_error", "q_value")


def sum_metrics(td_errors: Array, values: Array, is_valid: Array) -> Array:
    """Return the sum of each of `METRIC_NAMES` over the valid samples, then their count."""
    terms = jnp.stack([td_errors**2, jnp.abs(td_errors), values, jnp.ones_like(values)], -1)
    return jnp.where(is_valid[..., None], terms, 0).reshape(-1, terms.shape[-1]).sum(0)


def average_metrics(metric_sums: Array, update_count: Array) -> Metrics:
    """Convert a result of `sum_metrics` to means, which are 0 if there were no samples."""
    means = metric_sums[:-1] / jnp.maximum(metric_sums[-1], 1)
    metrics = dict(zip(METRIC_NAMES, means, strict=True))
    return metrics | {"update_count": update_count.astype(jnp.float32)}
