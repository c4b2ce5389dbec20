"""How a front's episodes are divided between selecting points and measuring them.

The best of many noisy means is biased upward, so no episode serves both purposes. Candidates are
compared on common seeds, which cancels the noise that no action affects.
"""

from typing import NamedTuple

import numpy as np

from steelyard.evaluation.budget import BudgetExhaustedError
from steelyard.evaluation.evaluator import Evaluator, StepBudget, arrange_in_rows
from steelyard.pareto.confidence import compute_mean
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.pareto.geometry import non_dominated, select_distinct, select_farthest_points

MIN_INTERIOR_ROWS = 4
"""Rows that are run beside the corners, whatever the planned steps, up to the hard limit."""
MAX_SHORTLIST_SIZE = 64
SHORTLIST_EPISODES = 8
"""The shortlist is sized so that each row gets this many episodes in each later stage."""
MAX_NOISELESS_EPISODES = 8
MIN_NOISY_FINAL_EPISODES = 32
"""Fewer give intervals too wide to read, so the final stage may take the target steps again."""
MAX_FINAL_EPISODES = 1_000

# The first seed index of each stage.
_SCREENING, _SELECTION, _FINAL, _INDEPENDENT = (stage * 20_000_000 for stage in range(4))


class StagePlan(NamedTuple):
    first_episode: EpisodeBatch
    """The result of `run_first_episode`."""
    episodes: int | None
    target_steps: int
    """What the stages aim at if every row fits."""
    max_steps: float | None
    """What they plan with, `first_episode` included."""

    def make_budget(self, evaluator: Evaluator, fraction: float = 1) -> StepBudget:
        """A budget that starts at `first_episode`."""
        used_steps = int(self.first_episode.lengths.sum())
        steps = None if self.max_steps is None else fraction * self.max_steps - used_steps
        return StepBudget(evaluator, steps)


class Measurement(NamedTuple):
    row_episodes: list[EpisodeBatch]
    """The reported episodes of each leading row of the weights."""
    selected: np.ndarray
    """The rows to display, chosen without those episodes."""
    common_episodes: EpisodeBatch
    """For each of `selected`, episodes on consecutive seed indices: (selected, k)."""
    first_index: int
    """The first of those seed indices."""
    is_noiseless: bool = False
    """Whether the seed had no effect on any row."""


def run_first_episode(evaluator: Evaluator, weights: np.ndarray) -> EpisodeBatch:
    """The first row's screening episode, whose length the stages are planned with."""
    return evaluator.run_episodes(weights[:1], np.array([_SCREENING]))


def measure_default_weights(
    evaluator: Evaluator, weights: np.ndarray, plan: StagePlan
) -> Measurement:
    """Screen all rows, measure all rows, select among a shortlist, and measure the selected.

    All rows are measured on independent seeds, so that noise averages out of the utilities.
    """
    budget, episodes = plan.make_budget(evaluator), plan.episodes
    screening = run_leading_rows(
        evaluator, weights, _SCREENING, plan.make_budget(evaluator, 1 / 3), plan.first_episode
    )
    weights = weights[: len(screening.lengths)]
    if budget.count_episodes(screening.lengths.mean()) < 2 * len(weights):
        return _report_unselected(evaluator, weights, screening, budget)
    evaluator.check_seeding()

    indices: np.ndarray = _INDEPENDENT + np.arange(len(weights))[:, None]
    stage_budget = StepBudget(evaluator, plan.max_steps and plan.max_steps // 3)
    try:
        measured = run_leading_rows(evaluator, weights, indices, stage_budget)
    except BudgetExhaustedError:
        return _report_unselected(evaluator, weights, screening, budget)
    row_count, mean_length = len(measured.lengths), measured.lengths.mean()
    weights, screening = weights[:row_count], screening.select(slice(row_count))
    is_noiseless = np.array_equal(measured.totals, screening.totals)
    total_count = int(plan.target_steps / mean_length)
    count = episodes or (1 if is_noiseless else max(total_count // (2 * row_count), 1))
    if count > 1:
        indices = indices[:row_count] + len(indices) * np.arange(1, count)
        measured = EpisodeBatch.concatenate(
            [measured, _run_columns(evaluator, weights, indices)], 1
        )
    row_episodes = [measured.select(row) for row in range(row_count)]

    extra_count = max(total_count - row_count * (count + 1), row_count)
    extra_count = row_count * episodes if episodes else extra_count
    extra_count = int(min(extra_count, budget.count_episodes(mean_length)))
    selected = _select_non_dominated(weights, screening)
    if not is_noiseless:
        size = min(extra_count // (2 * SHORTLIST_EPISODES), MAX_SHORTLIST_SIZE)
        shortlist = _make_shortlist(weights, screening.totals[:, 0], selected, size)
        selection_count = min(extra_count // (2 * len(shortlist)), MAX_FINAL_EPISODES)
        indices = _SELECTION + np.arange(selection_count)
        if (selection := _run_columns(evaluator, weights[shortlist], indices)).lengths.size:
            selected = shortlist[_select_non_dominated(weights[shortlist], selection)]
            extra_count -= selection.lengths.size

    max_count = MAX_NOISELESS_EPISODES if is_noiseless else MAX_FINAL_EPISODES
    final_count = min(extra_count // len(selected), max_count)
    if not (is_noiseless or episodes):
        final_count = max(final_count, min(MIN_NOISY_FINAL_EPISODES, total_count // len(selected)))
    if is_noiseless and final_count <= count:
        return Measurement(row_episodes, selected, measured.select(selected), _FINAL, True)
    # The selected rows may have longer episodes than the average.
    affordable_count = budget.count_episodes(measured.lengths[selected].mean()) / len(selected)
    indices = _FINAL + np.arange(int(min(max(final_count, count), affordable_count)))
    final = _run_columns(evaluator, weights[selected], indices)
    if not final.lengths.size:
        common = screening.select(selected)
        return Measurement(row_episodes, selected, common, _SCREENING, is_noiseless)
    if final.lengths.shape[1] >= measured.lengths.shape[1]:
        for index, row in enumerate(selected):
            row_episodes[row] = final.select(index)
    return Measurement(row_episodes, selected, final, _FINAL, is_noiseless)


def measure_listed_weights(
    evaluator: Evaluator, weights: np.ndarray, plan: StagePlan
) -> Measurement:
    """Select on a quarter of the episodes and measure on the rest, all on common seeds."""
    budget = plan.make_budget(evaluator)
    screening = run_leading_rows(
        evaluator, weights, _SCREENING, plan.make_budget(evaluator, 1 / 2), plan.first_episode
    )
    row_count, mean_length = len(screening.lengths), screening.lengths.mean()
    weights = weights[:row_count]
    if budget.count_episodes(mean_length) < 2 * row_count:
        return _report_unselected(evaluator, weights, screening, budget)
    evaluator.check_seeding()

    affordable_count = min(plan.target_steps / mean_length, budget.count_episodes(mean_length))
    count = min(max(int(0.75 * affordable_count / row_count), 1), MAX_FINAL_EPISODES)
    count = plan.episodes or count
    selection = screening
    if row_count > 1 and count >= 6:
        rest = _run_columns(evaluator, weights, _SELECTION + np.arange(count // 3 - 1))
        selection = EpisodeBatch.concatenate([screening, rest], axis=1)
    measured = _run_columns(evaluator, weights, _FINAL + np.arange(count))
    if not measured.lengths.size:
        return _report_unselected(evaluator, weights, screening, budget)
    row_episodes = [measured.select(row) for row in range(row_count)]
    selected = _select_non_dominated(weights, selection)
    return Measurement(row_episodes, selected, measured.select(selected), _FINAL)


def run_leading_rows(
    evaluator: Evaluator,
    weights: np.ndarray,
    seed_indices: int | np.ndarray,
    budget: StepBudget,
    batch: EpisodeBatch | None = None,
) -> EpisodeBatch:
    """One episode for each of the first rows, and for as many more as `budget` allows.

    `batch` holds the rows that have run already. Raises `BudgetExhaustedError` if no row fits.
    """
    indices = np.broadcast_to(seed_indices, (len(weights), 1))
    if batch is None:
        batch = evaluator.run_episodes(weights[:1], indices[:1])
    min_count = weights.shape[1] + MIN_INTERIOR_ROWS
    while (row_count := len(batch.lengths)) < len(weights):
        mean_length = batch.lengths.mean()
        if row_count < min_count:
            new_count = int(min(evaluator.remaining_steps / mean_length, min_count - row_count))
        else:  # In growing batches, since the first rows may have unusually short episodes.
            new_count = int(min(budget.count_episodes(mean_length), 3 * row_count))
        if new_count < 1:
            break
        rows = slice(row_count, row_count + new_count)
        try:
            new_rows = evaluator.run_episodes(weights[rows], indices[rows])
        except BudgetExhaustedError as error:
            new_rows = EpisodeBatch._make(field[:, None] for field in error.finished)
            return EpisodeBatch.concatenate([batch, new_rows])
        batch = EpisodeBatch.concatenate([batch, new_rows])
    return batch


def _run_columns(evaluator: Evaluator, weights: np.ndarray, indices: np.ndarray) -> EpisodeBatch:
    """The leading columns of `indices` that every row finishes within the hard limit."""
    try:
        return evaluator.run_episodes(weights, indices)
    except BudgetExhaustedError as error:
        return arrange_in_rows(error.finished, len(weights))


def _report_unselected(
    evaluator: Evaluator, weights: np.ndarray, screening: EpisodeBatch, budget: StepBudget
) -> Measurement:
    """With no steps for a second stage, every distinct row is displayed, dominated or not."""
    batch = screening
    if budget.count_episodes(screening.lengths.mean()) >= len(weights):
        second = _run_columns(evaluator, weights, np.array([_SCREENING + 1]))
        batch = EpisodeBatch.concatenate([screening, second], axis=1)
    row_episodes = [batch.select(row) for row in range(len(weights))]
    selected = select_distinct(compute_mean(batch.totals), weights)
    return Measurement(row_episodes, selected, batch.select(selected), _SCREENING)


def _select_non_dominated(weights: np.ndarray, batch: EpisodeBatch) -> np.ndarray:
    means = compute_mean(batch.totals)
    rows = select_distinct(means, weights)
    return rows[non_dominated(means[rows])]


def _make_shortlist(
    weights: np.ndarray, totals: np.ndarray, best_rows: np.ndarray, size: int
) -> np.ndarray:
    """Diverse rows of `best_rows`, then leading rows, which start with the corners.

    One scenario can hide a trade-off (the overload that it happens to lack), so at least a quarter
    of the shortlist ignores it.
    """
    size = max(size, weights.shape[1] + MIN_INTERIOR_ROWS)
    diverse_rows = best_rows[select_farthest_points(totals[best_rows], 3 * size // 4)]
    leading_rows = np.setdiff1d(np.arange(len(weights)), diverse_rows)
    return np.concatenate([diverse_rows, leading_rows[: size - len(diverse_rows)]])
