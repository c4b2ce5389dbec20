"""Estimates each objective's return scale, so that learning is invariant to reward units."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from steelyard.preprocessing.running_statistics import RunningStatistics
from steelyard.types import Transition


def compute_effective_horizon(gamma: float) -> int:
    """Return the number of steps, at most 1,000, that hold 95% of the discount weights."""
    return round(3 / max(1 - gamma, 0.003))


class ReturnNormalizer(NamedTuple):
    """Statistics of discounted returns, each over one episode or at most one effective horizon."""

    statistics: RunningStatistics
    partial_returns: Array
    """(num_envs, objectives): the returns that are being accumulated."""
    elapsed_steps: Array
    """For each environment, the number of rewards in its partial return."""

    @classmethod
    def create_empty(cls, num_envs: int, objective_count: int) -> ReturnNormalizer:
        return cls(
            statistics=RunningStatistics.create_empty(objective_count),
            partial_returns=jnp.zeros((num_envs, objective_count), jnp.float32),
            elapsed_steps=jnp.zeros(num_envs, jnp.int32),
        )

    def update(self, transition: Transition, gamma: float) -> ReturnNormalizer:
        elapsed_steps = jnp.where(transition.inputs.is_first, 0, self.elapsed_steps)
        previous_returns = jnp.where(elapsed_steps[:, None] > 0, self.partial_returns, 0)
        discounts = gamma ** elapsed_steps.astype(jnp.float32)
        returns = previous_returns + discounts[:, None] * transition.reward
        is_complete = (
            transition.terminated
            | transition.truncated
            | (elapsed_steps + 1 >= compute_effective_horizon(gamma))
        )
        return ReturnNormalizer(
            statistics=self.statistics.update(returns, is_complete),
            partial_returns=returns,
            elapsed_steps=jnp.where(is_complete, 0, elapsed_steps + 1),
        )

    @property
    def raw_scale(self) -> Array:
        """The scale of each objective's returns; 0 if all its rewards have been 0."""
        statistics = self.statistics
        # Low outliers inflate the std of a cost, so the gap from the mean to the maximum counts
        # too. A fraction of the mean keeps a nearly constant objective from being amplified.
        max_improvement = statistics.shifted_max - statistics.shifted_mean
        dispersion = jnp.maximum(statistics.bounded_std, max_improvement)
        scale = jnp.hypot(dispersion, 0.2 * statistics.mean)
        return jnp.where(statistics.sample_count > 0, scale, jnp.abs(self.partial_returns).max(0))

    @property
    def scale(self) -> Array:
        """`raw_scale`, with 1 instead of 0."""
        return jnp.where(self.raw_scale > 0, self.raw_scale, 1)
