"""Repairing the few weights that a conditioned network answers badly.

Such weights lie in small regions, next to weights that do well. Calibration measures many anchor
weights, and answers a request with the best anchor near it. Returns from an episode's start say
little about its later states, so the distance is bounded and penalized: in every state, the
network optimizes nearly the requested weights.
"""

import numpy as np

from steelyard.evaluation.evaluator import Evaluator, StepBudget
from steelyard.evaluation.stages import run_leading_rows
from steelyard.pareto.confidence import compute_standard_error
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.policy.calibration_table import CalibrationTable, compute_weight_distances
from steelyard.policy.policy import Policy
from steelyard.preferences.weights import generate_simplex_weights, to_scaled_units, to_user_units

STEP_FRACTION = 0.25
"""Of the training steps. `TABLE_FRACTION` of them measure anchors, and the rest test the table."""
TABLE_FRACTION = 0.1
MAX_DISTANCE = 0.4
"""No ratio of two weights changes by more than a factor of exp(0.4) = 1.5."""
DISTANCE_PENALTY = 0.1
"""In units of the return scale, for each unit of distance."""
MAX_ANCHORS = 512
MAX_ANCHORS_FOR_TWO_OBJECTIVES = 64
MAX_ANCHOR_EPISODES = 32
MIN_COVERAGE = 0.5
"""The fraction of weights that must have an anchor within `MAX_DISTANCE`."""
MIN_PAIRS = 16
MAX_PAIRS = 1_024
_ANCHOR_SEED_INDEX, _VALIDATION_SEED_INDEX = 80_000_000, 90_000_000


def calibrate(evaluator: Evaluator, trained_steps: int) -> Policy:
    """The evaluator's policy, with a table if that gains more than one standard error."""
    policy = evaluator.policy
    if not can_calibrate(policy, trained_steps):
        return policy
    budget = StepBudget(evaluator, int(STEP_FRACTION * trained_steps))
    requests = generate_mixed_weights(MAX_PAIRS, policy.return_scale, seed=4)
    table = _measure_table(evaluator, requests, int(TABLE_FRACTION * trained_steps))
    if table is None:
        return policy
    calibrated = policy.with_calibration_table(table)
    gains = _measure_gains(evaluator, calibrated, requests, budget)
    return calibrated if is_gain_credible(gains) else policy


def can_calibrate(policy: Policy, trained_steps: int, episode_length: float = 1) -> bool:
    """`episode_length` is an estimate, so only a clear shortage of steps rules calibration out."""
    has_steps = TABLE_FRACTION * trained_steps > MIN_PAIRS * max(episode_length / 2, 1)
    return has_steps and policy.config.uses_calibration and len(policy.objectives) > 1


def is_gain_credible(gains: np.ndarray) -> bool:
    return len(gains) >= MIN_PAIRS and gains.mean() > compute_standard_error(gains[:, None])[0]


def generate_mixed_weights(count: int, return_scale: np.ndarray, seed: int) -> np.ndarray:
    """Alternately uniform in the user's units and in scaled units."""
    weights = np.empty((count, len(return_scale)))
    weights[::2] = generate_simplex_weights(count // 2, len(return_scale), seed)
    scaled = generate_simplex_weights(count // 2, len(return_scale), seed + 1)
    weights[1::2] = to_user_units(scaled, return_scale.astype(np.float64))
    return weights


def _measure_table(
    evaluator: Evaluator, requests: np.ndarray, max_steps: int
) -> CalibrationTable | None:
    """None if the anchors that `max_steps` allows are too few to be near most `requests`."""
    return_scale = evaluator.policy.return_scale
    max_count = MAX_ANCHORS if len(return_scale) > 2 else MAX_ANCHORS_FOR_TWO_OBJECTIVES
    anchors = generate_mixed_weights(max_count, return_scale, seed=2)

    def is_sufficient(count: int) -> bool:
        distances = compute_weight_distances(requests, anchors[:count])
        return count >= MIN_PAIRS and (distances.min(axis=1) <= MAX_DISTANCE).mean() >= MIN_COVERAGE

    if not is_sufficient(max_count):
        return None
    budget = StepBudget(evaluator, max_steps)
    first_episode = evaluator.run_episodes(anchors[:1], np.array([_ANCHOR_SEED_INDEX]))
    if budget.count_episodes(first_episode.lengths.mean()) < MIN_PAIRS:
        return None
    evaluator.check_seeding()

    episodes = run_leading_rows(evaluator, anchors, _ANCHOR_SEED_INDEX, budget)
    anchors = anchors[: len(episodes.lengths)]
    if not is_sufficient(len(anchors)):
        return None
    for count in range(1, MAX_ANCHOR_EPISODES):
        is_noiseless = count > 1 and (episodes.returns == episodes.returns[:, :1]).all()
        if is_noiseless or budget.count_episodes(episodes.lengths.mean()) < len(anchors):
            break
        new_episodes = evaluator.run_episodes(anchors, np.array([_ANCHOR_SEED_INDEX + count]))
        episodes = EpisodeBatch.concatenate([episodes, new_episodes], axis=1)
    columns = anchors, episodes.returns.mean(axis=1), MAX_DISTANCE, DISTANCE_PENALTY * return_scale
    return CalibrationTable._make(np.asarray(column, np.float32) for column in columns)


def _measure_gains(
    evaluator: Evaluator, calibrated: Policy, requests: np.ndarray, budget: StepBudget
) -> np.ndarray:
    """The gain in scaled utility for each pair of episodes, which share weights and a new seed."""
    indices = _VALIDATION_SEED_INDEX + np.arange(len(requests))[:, None]
    half_budget = StepBudget(evaluator, int(budget.count_episodes(1)) // 2)
    before = run_leading_rows(evaluator, requests, indices, half_budget)
    pair_count = len(before.lengths)
    after = evaluator.run_episodes(requests[:pair_count], indices[:pair_count], calibrated)
    scale = calibrated.return_scale.astype(np.float64)
    differences = (after.returns - before.returns)[:, 0] / scale
    return (to_scaled_units(requests[:pair_count], scale) * differences).sum(axis=1)
