"""Validation and calibration, within the steps that the front and the baselines do not need."""

import functools
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.evaluation import calibration, validation
from steelyard.evaluation.budget import BudgetExhaustedError
from steelyard.evaluation.evaluator import Evaluator
from steelyard.evaluation.validation_result import NO_SNAPSHOTS, ValidationResult
from steelyard.policy.policy import Policy
from steelyard.runs.snapshots import SnapshotStore
from steelyard.storage.episodes import EpisodeLog
from steelyard.training.invalid_episodes import InvalidEpisodeCounter

VALIDATION_FRACTION = 0.1
"""Of the training steps."""
MAX_VALIDATION_FACTOR = 2
"""Its hard limit, which allows for longer episodes than expected and for testing a snapshot."""
MIN_FRONT_STEPS = 10_000
MAX_RESERVED_STEPS = 450_000
RESERVED_EPISODES = 16
_RECENT_EPISODE_COUNT = 200
_PROBE_SEED_INDEX = 94_000_000


@dataclass(frozen=True)
class TrainingResult:
    policy: Policy
    """The last one."""
    steps: int
    """Fewer than planned if a callback stopped the run."""
    episodes: EpisodeLog
    snapshots: SnapshotStore

    @property
    def episode_length(self) -> float:
        """The recent mean; 0 if no episode ended."""
        lengths = self.episodes.length[-_RECENT_EPISODE_COUNT:]
        return float(lengths.mean()) if len(lengths) else 0


def validate_policy(evaluator: Evaluator, training: TrainingResult) -> ValidationResult:
    """Sets `evaluator.policy` to the policy that validation selects."""
    steps = [step for step in training.snapshots.steps if step < training.steps]
    if not steps:
        return NO_SNAPSHOTS
    min_steps = 2 * validation.MIN_EPISODES * max(training.episode_length, 1)
    if VALIDATION_FRACTION * training.steps < min_steps:
        return validation.LONG_EPISODES
    if _count_spare_steps(evaluator, training) < MAX_VALIDATION_FACTOR * min_steps:
        return ValidationResult(skip_reason="evaluation_budget left no steps for validation")
    _probe_episode_length(evaluator)
    max_steps = min(
        MAX_VALIDATION_FACTOR * VALIDATION_FRACTION * training.steps,
        _count_spare_steps(evaluator, training),
    )
    snapshots = validation.Snapshots(
        steps,
        training.steps,
        functools.partial(training.snapshots.load_policy, template=training.policy),
    )
    has_schedule = training.policy.run_spec.has_external_weights and len(training.episodes)
    weights = training.episodes.weights if has_schedule else None
    # An early policy may never end an episode, or make the simulator diverge. Neither may count
    # against the policy that the front measures.
    has_endless_episodes = evaluator.limit.has_endless_episodes
    counter, evaluator.invalid_episodes = evaluator.invalid_episodes, InvalidEpisodeCounter()
    try:
        with evaluator.reserve_steps(evaluator.remaining_steps - max_steps):
            evaluator.policy, result = validation.validate_snapshots(
                evaluator, snapshots, int(max_steps / MAX_VALIDATION_FACTOR), weights
            )
    except SteelyardError as error:
        warnings.warn(f"Validation failed, so the last policy is returned. {error}", stacklevel=1)
        result = ValidationResult(skip_reason="validation failed")
    evaluator.invalid_episodes, evaluator.limit.has_endless_episodes = counter, has_endless_episodes
    return result


def calibrate_policy(evaluator: Evaluator, training: TrainingResult) -> None:
    """Adds a calibration table to `evaluator.policy`, if one fits the budget and helps."""
    # Calibration is sized by the training steps, so fewer spare steps stand for a shorter run.
    spare_steps = _count_spare_steps(evaluator, training)
    steps = int(min(training.steps, spare_steps / calibration.STEP_FRACTION))
    if not calibration.can_calibrate(evaluator.policy, steps, training.episode_length):
        return
    _probe_episode_length(evaluator)
    reserved_steps = evaluator.remaining_steps - _count_spare_steps(evaluator, training)
    with evaluator.reserve_steps(reserved_steps), suppress(BudgetExhaustedError):
        evaluator.policy = calibration.calibrate(evaluator, steps)


def _count_spare_steps(evaluator: Evaluator, training: TrainingResult) -> float:
    """The remaining steps, less those that the front and the baselines need."""
    length = training.episode_length or evaluator.limit.longest_episode
    reserved_steps = max(
        min(training.steps // 2, MAX_RESERVED_STEPS), MIN_FRONT_STEPS, RESERVED_EPISODES * length
    )
    return max(evaluator.remaining_steps - reserved_steps, 0)


def _probe_episode_length(evaluator: Evaluator) -> None:
    """Before any steps are reserved: under a small limit, a long episode would seem endless."""
    if evaluator.limit.is_unknown:
        objective_count = len(evaluator.policy.objectives)
        weights = np.full((1, objective_count), 1 / objective_count)
        with suppress(BudgetExhaustedError):
            evaluator.run_episodes(weights, np.array([_PROBE_SEED_INDEX]))
