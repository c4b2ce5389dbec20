"""Running statistics, with which observations and returns are normalized."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# A float32 count stops increasing at 2**24, and the variance would then grow with every sample.
# Beyond this count, the statistics are exponential moving averages.
MAX_SAMPLE_COUNT = 16_000_000
_MAX_Z_SCORE = 8


class Normalizer(NamedTuple):
    mean: Array
    std: Array

    def __call__(self, values: Array) -> Array:
        return (values - self.mean) / self.std


class RunningStatistics(NamedTuple):
    """The mean, variance and range of each component, over all samples so far."""

    sample_count: Array
    shift: Array
    """The first sample. It is subtracted from all, or float32 would lose precision near 1e6."""
    shifted_mean: Array
    variance: Array
    shifted_min: Array
    shifted_max: Array

    @classmethod
    def create_empty(cls, shape: int | tuple[int, ...]) -> RunningStatistics:
        return cls(jnp.zeros((), jnp.float32), *(jnp.zeros(shape, jnp.float32) for _ in range(5)))

    def update(self, samples: Array, mask: Array | None = None) -> RunningStatistics:
        """Add the `samples` for which `mask` is true, by Chan et al.'s parallel algorithm."""
        mask = jnp.ones(len(samples), bool) if mask is None else mask
        shift = jnp.where(self.sample_count > 0, self.shift, samples[jnp.argmax(mask)])
        is_included = mask.reshape(-1, *[1] * (samples.ndim - 1))
        shifted = jnp.where(is_included, samples - shift, 0)
        count = self.sample_count + mask.sum()
        deviations = jnp.where(is_included, shifted - self.shifted_mean, 0)
        mean_delta = deviations.sum(0) / jnp.maximum(count, 1)
        sum_of_squares = self.sample_count * self.variance + (deviations**2).sum(0)
        range_samples = jnp.where(is_included, shifted, self.shifted_mean)
        return RunningStatistics(
            sample_count=count,
            shift=jnp.where(count > 0, shift, 0),
            shifted_mean=self.shifted_mean + mean_delta,
            variance=jnp.maximum(sum_of_squares / jnp.maximum(count, 1) - mean_delta**2, 0),
            shifted_min=jnp.minimum(self.shifted_min, range_samples.min(0)),
            shifted_max=jnp.maximum(self.shifted_max, range_samples.max(0)),
        )

    def decay(self, factor: Array) -> RunningStatistics:
        """Multiply `sample_count`, and each extreme's distance from the mean, by `factor`."""
        mean = self.shifted_mean
        return self._replace(
            sample_count=factor * self.sample_count,
            shifted_min=mean + factor * (self.shifted_min - mean),
            shifted_max=mean + factor * (self.shifted_max - mean),
        )

    @property
    def mean(self) -> Array:
        return self.shift + self.shifted_mean

    @property
    def bounded_std(self) -> Array:
        """The standard deviation, bounded below so that no z-score exceeds `_MAX_Z_SCORE`."""
        min_std = (self.shifted_max - self.shifted_min) / _MAX_Z_SCORE
        return jnp.maximum(jnp.sqrt(self.variance), min_std)

    @property
    def scale(self) -> Array:
        """`bounded_std`, or 1 for a constant component."""
        return jnp.where(self.bounded_std > 0, self.bounded_std, 1)

    @property
    def normalizer(self) -> Normalizer:
        return Normalizer(self.mean, self.scale)


def cap_sample_counts[T](tree: T) -> T:
    """Limit the `sample_count` of every `RunningStatistics` in `tree` to `MAX_SAMPLE_COUNT`."""

    def cap_sample_count(node: object) -> object:
        if not isinstance(node, RunningStatistics):
            return node
        return node._replace(sample_count=jnp.minimum(node.sample_count, MAX_SAMPLE_COUNT))

    return jax.tree.map(
        cap_sample_count, tree, is_leaf=lambda node: isinstance(node, RunningStatistics)
    )
