"""Variance reduction within groups of environments that have common random numbers.

Each value is modeled as a term that its group shares, plus an independent one: the random-effects
model. The shared term is noise that no action affects. Its variance is estimated from each batch,
so nothing is subtracted where environments share no noise.

Arrays have the axes (..., group member, objective).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

_MIN_VARIANCE = 1e-12


def find_partners(episode_steps: Array) -> Array:
    """For (..., members), whether each pair of distinct members started its episodes together."""
    is_aligned = episode_steps[..., :, None] == episode_steps[..., None, :]
    return is_aligned & ~jnp.eye(episode_steps.shape[-1], dtype=bool)


def sum_partners(values: Array, is_partner: Array) -> Array:
    return jnp.where(is_partner[..., None], values[..., None, :, :], 0).sum(-2)


def count_partners(is_partner: Array) -> Array:
    return is_partner.sum(-1, keepdims=True)


class VarianceComponents(NamedTuple):
    """The second moments of the two terms, for each objective."""

    shared: Array
    independent: Array

    @classmethod
    def estimate(cls, values: Array, is_partner: Array) -> VarianceComponents:
        """Without any partners, the shared term is 0."""
        batch_axes = tuple(range(values.ndim - 1))
        pair_count = jnp.maximum(is_partner.sum(), 1)
        shared = (values * sum_partners(values, is_partner)).sum(batch_axes) / pair_count
        differences = values[..., :, None, :] - values[..., None, :, :]
        squares = jnp.where(is_partner[..., None], differences**2, 0).sum(-2)
        independent = squares.sum(batch_axes) / (2 * pair_count)
        return cls(jnp.maximum(shared, 0), jnp.maximum(independent, _MIN_VARIANCE))

    def subtract_shared(self, values: Array, is_partner: Array) -> Array:
        """`values` minus the best linear prediction of the shared term from the partners alone.

        That does not depend on a member's own action, so a policy gradient stays unbiased.
        """
        coefficient = self.shared / (self.independent + count_partners(is_partner) * self.shared)
        return values - coefficient * sum_partners(values, is_partner)

    def whiten(self, errors: Array, is_partner: Array) -> Array:
        """Decorrelate a group's errors, so that their squares give generalized least squares."""
        size = count_partners(is_partner) + 1
        mean = (errors + sum_partners(errors, is_partner)) / size
        retained_fraction = jnp.sqrt(self.independent / (self.independent + size * self.shared))
        return errors - (1 - retained_fraction) * mean
