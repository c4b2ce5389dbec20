"""Replacing the requested weights by nearby ones whose measured returns serve them better."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from steelyard.jax_utils.linalg import dot

_MIN_WEIGHT = 1e-30


def compute_weight_distances(weights: Any, anchors: Any) -> Any:
    """Hilbert's projective metric, from `weights` (..., m) to each of `anchors` (n, m).

    It is the logarithm of the largest factor by which a ratio of two weights changes, so it does
    not depend on the objectives' units. The arguments are NumPy or JAX arrays.
    """
    xp = weights.__array_namespace__()
    log_ratios = xp.log(weights[..., None, :] + _MIN_WEIGHT) - xp.log(anchors + _MIN_WEIGHT)
    return log_ratios.max(axis=-1) - log_ratios.min(axis=-1)


class CalibrationTable(NamedTuple):
    """Anchor weights and the mean returns measured with each, in the user's units."""

    weights: Any
    returns: Any
    max_distance: Any
    """Only anchors within this distance of the requested weights are used."""
    distance_penalty: Any
    """For each objective, the return that an anchor must gain for each unit of distance."""

    def select_weights(self, requested_weights: jax.Array) -> jax.Array:
        """The best anchor within `max_distance`, or `requested_weights` if there is none."""
        requested_weights /= requested_weights.sum()
        distances = compute_weight_distances(requested_weights, self.weights)
        penalized_returns = self.returns - distances[:, None] * self.distance_penalty
        utilities = (requested_weights * penalized_returns).sum(axis=-1)
        is_near = distances <= self.max_distance
        index = jnp.where(is_near, utilities, -jnp.inf).argmax()
        anchor = dot(jax.nn.one_hot(index, len(self.weights)), self.weights)
        return jnp.where(is_near.any(), anchor, requested_weights)
