"""Measure a run's snapshots on common seeds and weights, and select the policy to return."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from steelyard.evaluation.budget import BudgetExhaustedError
from steelyard.evaluation.calibration import generate_mixed_weights
from steelyard.evaluation.evaluator import Evaluator, StepBudget
from steelyard.evaluation.validation_result import NO_SNAPSHOTS, PairedGain, ValidationResult
from steelyard.evaluation.validation_scores import (
    compute_paired_band,
    compute_prices,
    estimate_ranges,
)
from steelyard.pareto.diagnosis import ValidationCurve
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.policy.policy import Policy

MIN_EPISODES = 4
"""For each of the last policy and the snapshot at half of the steps."""
EPISODES_FOR_MORE_POINTS = 16
"""Other snapshots are measured only if every point can have this many episodes."""
MAX_EPISODES = 128
MIN_SELECTION_PAIRS = 8
MIN_SELECTION_GAIN = 0.005
"""In scaled utility. A smaller gain does not justify returning an earlier policy."""
_CORNER_SEED_INDEX, _CURVE_SEED_INDEX, _SELECTION_SEED_INDEX = 95_000_000, 96_000_000, 97_000_000

LONG_EPISODES = ValidationResult(skip_reason="too few episodes fit in validation's steps")


class Snapshots(NamedTuple):
    steps: Sequence[int]
    """All below `last_step`."""
    last_step: int
    load_policy: Callable[[int], Policy | None]
    """None for a snapshot that cannot be used."""


def validate_snapshots(
    evaluator: Evaluator,
    snapshots: Snapshots,
    target_steps: int,
    training_weights: np.ndarray | None = None,
) -> tuple[Policy, ValidationResult]:
    """Returns the evaluator's policy, which is the last, unless a snapshot is clearly better.

    The curve takes about `target_steps`, and the test of a better snapshot half as many again.
    `training_weights` are those that a schedule imposed, one row for each training episode.
    """
    policy = evaluator.policy
    if not policy.config.is_weight_conditioned:
        training_weights = _get_own_weights(policy)[None]
    weights = _choose_weights(policy, training_weights)
    curve_weights, selection_weights = np.split(weights, 2)
    episodes = _CommonEpisodes(evaluator, snapshots, curve_weights, _CURVE_SEED_INDEX)
    # Nearest to half of the steps first, since the diagnosis depends on that point.
    order = sorted(snapshots.steps, key=lambda step: abs(step - snapshots.last_step / 2))
    middle_step = next(filter(episodes.load_policy, order), None)
    if middle_step is None:
        return policy, NO_SNAPSHOTS

    budget = StepBudget(evaluator, target_steps)
    with suppress(BudgetExhaustedError):
        corners = evaluator.run_episodes(
            np.eye(weights.shape[1]) if np.ptp(weights, axis=0).any() else weights[:1],
            np.array([_CORNER_SEED_INDEX]),
        )
        if budget.count_episodes(corners.lengths.min()) < 2 * MIN_EPISODES:
            return policy, LONG_EPISODES
        evaluator.check_seeding()
        if evaluator.seeding == "sequential":
            reason = "the environment ignores its seed, so policies cannot share episodes"
            return policy, ValidationResult(skip_reason=reason)
        _measure_points(episodes, middle_step, budget)
    if len(episodes.totals) < 2:
        return policy, LONG_EPISODES

    steps = sorted(episodes.totals)
    totals = np.stack([episodes.totals[step] for step in steps])
    ranges = estimate_ranges(corners.totals[:, 0], totals)
    prices = compute_prices(curve_weights[: episodes.count], ranges)
    utilities = (totals * prices).sum(axis=-1)

    selection_gain = None
    # Under changing weights, an earlier policy has not been trained on the latest ones.
    can_select = training_weights is None or not np.ptp(training_weights, axis=0).any()
    if can_select and (index := _find_candidate(utilities)) is not None:
        pairs = _CommonEpisodes(evaluator, snapshots, selection_weights, _SELECTION_SEED_INDEX)
        pair_budget = StepBudget(evaluator, target_steps // 2)
        selection_gain = _confirm_candidate(pairs, steps[index], ranges, pair_budget)
    selected_step = selection_gain.snapshot_step if selection_gain else snapshots.last_step
    late_differences = utilities[-1] - utilities[steps.index(middle_step)]
    return episodes.load_policy(selected_step) or policy, ValidationResult(
        curve=ValidationCurve(
            steps=np.array(steps),
            utilities=utilities.mean(axis=1),
            intervals=compute_paired_band(utilities),
            selected_step=selected_step,
        ),
        prices=prices,
        late_gain=PairedGain.from_differences(late_differences, middle_step),
        selection_gain=selection_gain,
    )


class _CommonEpisodes:
    """The totals of several policies. Episode i has the same seed and weights for all of them."""

    def __init__(
        self, evaluator: Evaluator, snapshots: Snapshots, weights: np.ndarray, first_index: int
    ) -> None:
        self.snapshots, self.weights = snapshots, weights
        self.totals: dict[int, np.ndarray] = {}
        """By training step, (count, m)."""
        self.count = MIN_EPISODES
        self._evaluator, self._first_index = evaluator, first_index
        self._mean_lengths: dict[int, float] = {}

    def load_policy(self, step: int) -> Policy | None:
        last_policy = self._evaluator.policy
        if step == self.snapshots.last_step:
            return last_policy
        policy = self.snapshots.load_policy(step)
        if policy is None or policy.config.is_weight_conditioned:
            return policy
        has_same_weights = np.allclose(_get_own_weights(policy), _get_own_weights(last_policy))
        return policy if has_same_weights else None

    def can_add_policy(self, budget: StepBudget) -> bool:
        return budget.count_episodes(max(self._mean_lengths.values())) >= self.count

    def add_policy(self, step: int) -> None:
        if policy := self.load_policy(step):
            batch = self._run_episodes(policy, 0, self.count)
            self.totals[step], self._mean_lengths[step] = batch.totals[:, 0], batch.lengths.mean()

    def add_episodes(self, max_count: int, budget: StepBudget) -> None:
        """In growing batches, since the first episodes may be unusually short."""
        while self.count < max_count:
            affordable_count = int(budget.count_episodes(sum(self._mean_lengths.values())))
            end = min(self.count + affordable_count, 3 * self.count, max_count)
            if end == self.count:
                return
            # No total is stored until every policy has run, in case the budget ends first.
            batches = {
                step: self._run_episodes(self.load_policy(step), self.count, end)
                for step in self.totals
            }
            for step, batch in batches.items():
                self.totals[step] = np.concatenate([self.totals[step], batch.totals[:, 0]])
                length_sum = self.count * self._mean_lengths[step] + batch.lengths.sum()
                self._mean_lengths[step] = length_sum / end
            self.count = end

    def _run_episodes(self, policy: Policy | None, start: int, end: int) -> EpisodeBatch:
        indices = self._first_index + np.arange(start, end)[:, None]
        return self._evaluator.run_episodes(self.weights[start:end], indices, policy)


def _measure_points(episodes: _CommonEpisodes, middle_step: int, budget: StepBudget) -> None:
    measured_steps = [episodes.snapshots.last_step, middle_step]
    for step in measured_steps:
        episodes.add_policy(step)
    episodes.add_episodes(EPISODES_FOR_MORE_POINTS, budget)
    remaining_steps = [step for step in episodes.snapshots.steps if step != middle_step]
    while remaining_steps and episodes.can_add_policy(budget):
        # The widest gap in the curve. Step 0 counts, since the earliest snapshots matter least.
        gaps = np.abs(np.subtract.outer(remaining_steps, [0, *measured_steps])).min(axis=1)
        measured_steps.append(remaining_steps.pop(len(gaps) - 1 - int(gaps[::-1].argmax())))
        episodes.add_policy(measured_steps[-1])
    episodes.add_episodes(MAX_EPISODES, budget)


def _find_candidate(utilities: np.ndarray) -> int | None:
    """The best row of (points, episodes), if it appears to be better than the last."""
    index = int(utilities.mean(axis=1).argmax())
    return index if (utilities[index] - utilities[-1]).mean() > MIN_SELECTION_GAIN else None


def _confirm_candidate(
    pairs: _CommonEpisodes, step: int, ranges: np.ndarray, budget: StepBudget
) -> PairedGain | None:
    """The snapshot's gain on new episodes, if it is clear. The best of many means is biased."""
    last_step = pairs.snapshots.last_step
    with suppress(BudgetExhaustedError):
        pairs.add_policy(step)
        pairs.add_policy(last_step)
        pairs.add_episodes(MAX_EPISODES, budget)
    if pairs.count < MIN_SELECTION_PAIRS:
        return None
    prices = compute_prices(pairs.weights[: pairs.count], ranges)
    differences = ((pairs.totals[step] - pairs.totals[last_step]) * prices).sum(axis=1)
    gain = PairedGain.from_differences(differences, step)
    return gain if gain.low > 0 and gain.mean > MIN_SELECTION_GAIN else None


def _choose_weights(policy: Policy, training_weights: np.ndarray | None) -> np.ndarray:
    """`MAX_EPISODES` rows for the curve, then as many for the selection."""
    if training_weights is None:
        return generate_mixed_weights(2 * MAX_EPISODES, policy.return_scale, seed=6)
    return np.random.default_rng(0).choice(training_weights, 2 * MAX_EPISODES)


def _get_own_weights(policy: Policy) -> np.ndarray:
    """The only weights that a policy without weight conditioning optimizes."""
    return np.array(vars(policy.controller.policy_fn)["weights"])
