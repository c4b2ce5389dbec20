"""The parts of a warm start that all agents with trained networks share."""

from typing import Protocol

import jax.numpy as jnp
from jax import Array

from steelyard.jax_utils.counters import add_saturating
from steelyard.jax_utils.progress import compute_progress
from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.preprocessing.pipeline import PreprocessingState
from steelyard.specs import RunSpec

UNBOUNDED_SCHEDULE_OFFSET = 40_000
"""Without a step budget, a warm start skips this many steps of its schedules."""
CRITIC_FIT_FRACTION = 0.1
"""Of the step budget: how long the actor is frozen if the critic is untrained."""
UNBOUNDED_CRITIC_FIT_STEPS = 10_000


class NeuralPolicy(Protocol):
    @property
    def preprocessor(self) -> ObservationPreprocessor: ...

    @property
    def return_scale(self) -> Array: ...


def restore_preprocessing(state: PreprocessingState, policy_fn: NeuralPolicy) -> PreprocessingState:
    return state._replace(preprocessor=policy_fn.preprocessor, return_scale=policy_fn.return_scale)


def compute_schedule_step(step_count: Array, run_spec: RunSpec) -> Array:
    """The step at which exploration, learning rate and loss schedules are evaluated.

    A warm start covers only their second half: the first would undo what the policy has learned.
    """
    if not run_spec.warm_start:
        return step_count
    if run_spec.steps is None:
        return add_saturating(step_count, UNBOUNDED_SCHEDULE_OFFSET)
    return run_spec.steps - (run_spec.steps - step_count) // 2


def compute_schedule_progress(step_count: Array, run_spec: RunSpec) -> Array:
    return compute_progress(compute_schedule_step(step_count, run_spec), run_spec.steps)


def is_actor_frozen(step_count: Array, run_spec: RunSpec, first_update_step: int) -> Array:
    """True while a new critic is fitted, since its gradients would damage a trained actor."""
    if run_spec.warm_start != "policy":
        return jnp.bool(False)
    steps = run_spec.steps
    fit_steps = UNBOUNDED_CRITIC_FIT_STEPS if steps is None else int(CRITIC_FIT_FRACTION * steps)
    return step_count - first_update_step <= fit_steps
