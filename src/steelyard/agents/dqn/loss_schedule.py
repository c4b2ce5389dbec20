"""The Q-learner's loss coefficients, as functions of progress and of the start distribution.

With repeated initial states, the task is to refine a few trajectories, and a large TD error is
informative. With varied initial states, returns are usually noisy and must be averaged.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

DEFAULT_ACTION_GAP = 0.6
# The coefficients when no initial state has been seen before. A wider gap averages an action's
# advantage over more updates; each objective's own error is a further sample; and priorities favor
# noise unless all of their bias is corrected.
NOISY_ACTION_GAP = 0.85
NOISY_VECTOR_LOSS_WEIGHT = 0.3
NOISY_IMPORTANCE_EXPONENT = 1.0


class LossConfig(NamedTuple):
    greedy_lambda: Array | float
    non_greedy_lambda: Array | float
    action_gap: Array | float
    vector_loss_weight: Array | float
    importance_exponent: Array | float


@dataclass(frozen=True, kw_only=True)
class LossSchedule:
    greedy_lambda: float
    initial_non_greedy_lambda: float
    final_non_greedy_lambda: float
    action_gap: float | None
    """A number is never adapted. None starts at `DEFAULT_ACTION_GAP`."""
    vector_loss_weight: float
    importance_exponent: float
    is_adaptive: bool

    def __call__(self, progress: Array, unseen_start_fraction: Array) -> LossConfig:
        noise_level = unseen_start_fraction if self.is_adaptive else 0.0
        adapted_gap = _interpolate(DEFAULT_ACTION_GAP, NOISY_ACTION_GAP, noise_level)
        return LossConfig(
            greedy_lambda=self.greedy_lambda,
            # Traces through non-greedy actions propagate rewards early, but bias the final values.
            non_greedy_lambda=_interpolate(
                self.initial_non_greedy_lambda,
                self.final_non_greedy_lambda,
                jnp.minimum(2 * progress, 1),
            ),
            action_gap=adapted_gap if self.action_gap is None else self.action_gap,
            vector_loss_weight=_interpolate(
                self.vector_loss_weight, NOISY_VECTOR_LOSS_WEIGHT, noise_level
            ),
            importance_exponent=_interpolate(
                self.importance_exponent, NOISY_IMPORTANCE_EXPONENT, noise_level
            ),
        )


def _interpolate(start: float, end: float, fraction: Array | float) -> Array | float:
    return start + fraction * (end - start)
