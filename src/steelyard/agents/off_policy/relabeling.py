"""Weight relabeling: training a stored transition under weights other than its own."""

from typing import Literal

import jax.numpy as jnp
from jax import Array

from steelyard.agents.off_policy.weight_history import WeightHistory
from steelyard.preferences.weights import bias_toward_corners, to_scaled_units

WeightSource = Literal["active", "past", "encountered", "collected", "random"]
"""The origin of a sequence's training weights: the latest weights; earlier ones; either of those;
those under which the sequence was collected; or a sample from the simplex."""

# Random weights prepare a network for weights that it has not encountered.
DEFAULT_WEIGHT_SOURCES: tuple[WeightSource, ...] = ("active", "random", "collected", "random")


def relabel_weights(
    sources: tuple[WeightSource, ...],
    collected_weights: Array,
    history: WeightHistory,
    return_scale: Array,
    uniform_draws: Array,
) -> Array:
    """Training weights in scaled units. Row i takes them from `sources[i % len(sources)]`.

    `collected_weights` is (batch, objectives), and `uniform_draws` is (batch, 1 + objectives).
    """
    row_count, objective_count = collected_weights.shape
    row_draws, exponential_draws = uniform_draws[:, 0], 1e-6 - jnp.log1p(-uniform_draws[:, 1:])
    weights_by_source = {
        "active": history.latest * return_scale,
        "past": history.sample_weights(row_draws, include_latest=False) * return_scale,
        "encountered": history.sample_weights(row_draws, include_latest=True) * return_scale,
        "collected": collected_weights * return_scale,
        "random": bias_toward_corners(exponential_draws, row_draws),
    }
    weights = jnp.zeros_like(collected_weights)
    for source_index, source in enumerate(sources):
        is_selected = jnp.arange(row_count) % len(sources) == source_index
        weights = jnp.where(is_selected[:, None], weights_by_source[source], weights)
    return to_scaled_units(weights + 1e-30, jnp.ones(objective_count))
