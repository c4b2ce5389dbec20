"""A factored distribution over actions: independent Gaussian and categorical components."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.specs import TaskSpec

MIN_LOG_STD, MAX_LOG_STD = -5.0, 0.5
_MASKED_LOGIT = -1e9


class Sample(NamedTuple):
    values: Array
    """The Gaussian components, before they are clipped to [-1, 1]."""
    categories: Array


class ActionDistribution(NamedTuple):
    mean: Array
    log_std: Array
    logits: Array
    """(..., categorical components, the largest number of categories)."""

    @property
    def mode(self) -> Sample:
        return Sample(self.mean, jnp.argmax(self.logits, -1))

    def sample(self, key: Array) -> Sample:
        noise = jax.random.normal(key, self.mean.shape)
        categories = jax.random.categorical(jax.random.fold_in(key, 0), self.logits)
        return Sample(self.mean + jnp.exp(self.log_std) * noise, categories)

    def compute_log_prob(self, sample: Sample) -> Array:
        z_scores = (sample.values - self.mean) * jnp.exp(-self.log_std)
        gaussian = -0.5 * z_scores**2 - self.log_std - 0.5 * math.log(2 * math.pi)
        is_sampled = sample.categories[..., None] == np.arange(self.logits.shape[-1])
        categorical = jnp.where(is_sampled, jax.nn.log_softmax(self.logits), 0)
        return gaussian.sum(-1) + categorical.sum((-2, -1))

    def compute_mean_entropy(self) -> Array:
        """The entropy divided by the number of components."""
        log_probs = jax.nn.log_softmax(self.logits)
        categorical = -(jnp.exp(log_probs) * log_probs).sum((-2, -1))
        gaussian = (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)
        return (gaussian + categorical) / (self.mean.shape[-1] + self.logits.shape[-2])


@dataclass(frozen=True)
class ActionLayout:
    """Converts a network's outputs to a distribution, and its samples to the agent's actions."""

    value_count: int
    category_counts: tuple[int, ...]
    is_discrete: bool
    initial_std: float = 1
    """The standard deviation that an output of 0 gives."""

    @classmethod
    def from_spec(cls, spec: TaskSpec, initial_std: float = 1) -> Self:
        counts = spec.category_counts
        if not spec.is_discrete:
            return cls(spec.action_size - len(counts), counts, False, initial_std)
        # A mask over joint actions cannot be factored.
        is_joint = spec.has_action_masks or not counts
        return cls(0, (spec.action_count,) if is_joint else counts, is_discrete=True)

    @property
    def _logits_shape(self) -> tuple[int, int]:
        return len(self.category_counts), max(self.category_counts, default=1)

    @property
    def component_count(self) -> int:
        return self.value_count + len(self.category_counts)

    @property
    def output_size(self) -> int:
        return 2 * self.value_count + math.prod(self._logits_shape)

    def make_distribution(self, outputs: Array, mask: Array) -> ActionDistribution:
        mean, raw_log_std, logits = jnp.split(outputs, np.array([1, 2]) * self.value_count, -1)
        initial_fraction = (math.log(self.initial_std) - MIN_LOG_STD) / (MAX_LOG_STD - MIN_LOG_STD)
        log_std_fraction = (jnp.tanh(raw_log_std + math.atanh(2 * initial_fraction - 1)) + 1) / 2
        logits = logits.reshape(*outputs.shape[:-1], *self._logits_shape)
        counts = np.array(self.category_counts, int)[:, None]
        is_allowed: Any = np.arange(logits.shape[-1]) < counts
        if mask.shape[-1]:
            if not is_allowed.all():  # The mask has no flags for the padding.
                mask = mask[..., is_allowed.cumsum() - 1]
            is_allowed = mask.reshape(logits.shape) & is_allowed
        return ActionDistribution(
            mean,
            MIN_LOG_STD + (MAX_LOG_STD - MIN_LOG_STD) * log_std_fraction,
            jnp.where(is_allowed, logits, _MASKED_LOGIT),
        )

    def to_action(self, sample: Sample) -> Array:
        counts = np.array(self.category_counts, np.int32)
        if self.is_discrete:
            strides = (counts.prod() // counts.cumprod()).astype(np.int32)
            return (sample.categories * strides).sum(-1)
        bin_centers = (2 * sample.categories + 1) / counts - 1
        return jnp.concatenate([jnp.clip(sample.values, -1, 1), bin_centers], -1)
