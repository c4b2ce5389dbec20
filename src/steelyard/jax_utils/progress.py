"""The fraction of a run that has elapsed, which every schedule is a function of."""

import jax.numpy as jnp
from jax import Array

from steelyard.jax_utils.counters import add_saturating

# Without a step budget, progress is halfway to its limit after this many steps.
UNBOUNDED_HALFWAY_STEPS = 20_000
# Below 1, so that a run without a step budget never anneals completely and keeps adapting.
MAX_UNBOUNDED_PROGRESS = 0.8


def compute_progress(step_count: Array, total_steps: int | None) -> Array:
    """From 0 to 1 over `total_steps`, or toward `MAX_UNBOUNDED_PROGRESS` if that is None."""
    if total_steps is None:
        denominator = add_saturating(step_count, UNBOUNDED_HALFWAY_STEPS)
        return MAX_UNBOUNDED_PROGRESS * step_count / denominator
    return jnp.minimum(step_count / total_steps, 1)
