"""Exploration schedules: epsilon and the archive replay scale, as functions of the step count."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from steelyard.jax_utils.progress import UNBOUNDED_HALFWAY_STEPS, compute_progress

# Without a step budget, epsilon stays above this fraction of `final_epsilon`, so that a change in
# the environment can still be discovered.
MIN_EPSILON_FRACTION = 0.1


class ExplorationRates(NamedTuple):
    epsilon: Array
    archive_replay_scale: Array


ExplorationSchedule = Callable[[Array], ExplorationRates]


@dataclass(frozen=True, kw_only=True)
class LinearSchedule:
    """Epsilon decays to `final_epsilon`, and archive replay to 0 at the end of the run."""

    total_steps: int | None
    epsilon_decay_fraction: float
    final_epsilon: float

    def __call__(self, step_count: Array) -> ExplorationRates:
        progress = compute_progress(step_count, self.total_steps)
        final_epsilon = jnp.float32(self.final_epsilon)
        epsilon = _decay_epsilon(progress, self.epsilon_decay_fraction, final_epsilon)
        return ExplorationRates(epsilon, 1 - progress)


@dataclass(frozen=True, kw_only=True)
class SigmoidSchedule:
    """Archive replay is halved at `0.5 / speedup` of the run, and then decays by a power law.

    It scales `final_epsilon` too, so that all exploration ends and cumulative regret levels off.
    """

    total_steps: int | None
    epsilon_decay_fraction: float
    final_epsilon: float
    speedup: float

    def __call__(self, step_count: Array) -> ExplorationRates:
        exploration_progress = compute_progress(step_count, self.total_steps) * self.speedup
        if self.total_steps is None:
            # Progress stays below 0.8 here, so it cannot bring archive replay to 0.
            scale = 1 / (1 + (step_count / (UNBOUNDED_HALFWAY_STEPS / self.speedup)) ** 3)
            final_epsilon = self.final_epsilon * jnp.maximum(scale, MIN_EPSILON_FRACTION)
        else:
            scale = 1 / (1 + (2 * exploration_progress) ** 4)
            final_epsilon = self.final_epsilon * scale
        epsilon = _decay_epsilon(exploration_progress, self.epsilon_decay_fraction, final_epsilon)
        return ExplorationRates(epsilon, scale)


def _decay_epsilon(progress: Array, decay_fraction: float, final_epsilon: Array) -> Array:
    """Linear from 1 to `final_epsilon`, as `progress` goes from 0 to `decay_fraction`."""
    epsilon_decay = jnp.maximum(1 - progress / decay_fraction, 0)
    return epsilon_decay + final_epsilon * (1 - epsilon_decay)
