"""Selection from a front under limits, and confirmation on new episodes.

The search is best-first. Its z-score rises from optimistic to conservative as the budget is spent,
so it tries high-scoring rows first, and still ends on a candidate that it can confirm.
"""

import numpy as np

from steelyard.pareto.confidence import MAX_CONFIRMATION_TESTS
from steelyard.pareto.front_data import FrontData
from steelyard.pareto.selection.choice import Choice
from steelyard.pareto.selection.confirmation import ConfirmationSample
from steelyard.pareto.selection.estimates import Mixture, RowEstimates
from steelyard.pareto.selection.request import MIN_BUDGET, Request
from steelyard.pareto.selection.sampling import MEASUREMENT_EPISODES, BudgetedSampler
from steelyard.pareto.selection.search import CandidateSearch
from steelyard.pareto.selection.unattainable import make_front_error, make_weights_error
from steelyard.pareto.selection.unconfirmed import pick_unconfirmed

DEFAULT_BUDGET = 20_000
DEFAULT_BUDGET_STEPS = 2_000_000
MIN_BATCH_SIZE = 16
FIRST_BATCH_VIOLATIONS = 3
"""A first batch is expected to have this many, for a row exactly at a probability limit."""
MAX_SIZE_FACTOR = 3
MIN_Z_SCORE, MAX_Z_SCORE = -1, 3


def pick_weights(front: FrontData, request: Request, confirm: bool) -> Choice:
    view, constraints = front.get_view(request.is_discounted), request.constraints
    budget = request.budget or _compute_default_budget(front)
    # Every test adds this many episodes, so the budget allows at most MAX_CONFIRMATION_TESTS.
    test_size = max(constraints.min_test_size, -(-budget // MAX_CONFIRMATION_TESTS))
    estimates = RowEstimates(view, front.episodes, constraints, test_size)
    search = CandidateSearch(request, view, estimates)
    if not confirm or front.open_sampler is None:
        return pick_unconfirmed(front, search)
    if not constraints or budget < test_size:
        test_size = min(MEASUREMENT_EPISODES, budget // 3)
    with front.open_sampler(request.seed) as episode_sampler:
        sampler = BudgetedSampler(episode_sampler, request, budget, test_size)
        if request.weights is None:
            sample = _SequentialSearch(search, sampler).run()
        else:
            sample = _test_weights(request.weights, sampler)
        choice = sample.to_choice(front.gamma, sampler.episode_count, sampler.steps)
    if not sample.is_accepted:
        raise make_weights_error(choice, sample.is_mean_within_limits)
    return choice


def _compute_default_budget(front: FrontData) -> int:
    mean_length = max(front.evaluation_steps / max(front.episodes.sum(), 1), 1)
    mean_length = mean_length if front.lengths is None else front.lengths.mean()
    return int(np.clip(DEFAULT_BUDGET_STEPS / mean_length, MIN_BUDGET, DEFAULT_BUDGET))


def _test_weights(weights: np.ndarray, sampler: BudgetedSampler) -> ConfirmationSample:
    """With one candidate, its test may take the whole budget."""
    is_endless = False
    if sampler.budget >= sampler.test_size + MIN_BATCH_SIZE:
        # A pilot sample shows how episodes are seeded, and whether they end.
        pilot = sampler.run_search_episodes(weights, 0, MIN_BATCH_SIZE)
        is_endless = bool(pilot.is_incomplete.all())
    max_size = sampler.budget - sampler.episode_count
    return sampler.run_test(Mixture.from_row(0), weights[None], max_size, is_endless)


class _SequentialSearch:
    """Alternates between search episodes and tests, until a test accepts its candidate."""

    def __init__(self, search: CandidateSearch, sampler: BudgetedSampler) -> None:
        self._search, self._estimates, self._sampler = search, search.estimates, sampler
        self._request, self._weights = search.request, search.view.weights
        self._is_endless = np.zeros(len(self._weights), bool)

    def run(self) -> ConfirmationSample:
        sampler, test_size = self._sampler, self._sampler.test_size
        search_budget = sampler.budget - test_size
        while (remaining_count := search_budget - sampler.episode_count) >= 0:
            # If a rejected candidate would leave no budget for another test, select a safe one.
            is_last_test = remaining_count < test_size
            spent_fraction = 1 if is_last_test else 1 - remaining_count / search_budget
            z_score = MIN_Z_SCORE + (MAX_Z_SCORE - MIN_Z_SCORE) * spent_fraction**0.5
            # While the budget allows, the test of a candidate near a limit may be extended.
            size_factor = max(remaining_count // (2 * test_size), 1)
            self._estimates.confirmation_size = max(
                min(size_factor, MAX_SIZE_FACTOR) * test_size,
                self._request.constraints.min_test_size,
            )
            mixture = self._search.select_next(z_score)
            if mixture is None:
                break
            if remaining_count >= MIN_BATCH_SIZE and not self._is_ready_for_test(mixture):
                self._run_search_episodes(mixture, remaining_count)
            elif sample := self._test_candidate(mixture):
                return sample
        raise make_front_error(self._search, sampler.episode_count)

    def _get_required_counts(self, mixture: Mixture) -> np.ndarray:
        """The number of search episodes that each row needs before a test."""
        test_size = self._sampler.test_size
        required_count = max(test_size // 8, MEASUREMENT_EPISODES // 4)
        return np.ceil(mixture.probabilities * min(required_count, test_size))

    def _is_ready_for_test(self, mixture: Mixture) -> bool:
        estimates = self._estimates
        counts = estimates.sampled_counts[mixture.rows]
        if (counts < self._get_required_counts(mixture)).any():
            return False
        bounds = mixture.average(estimates.means[mixture.rows]) - estimates.predict_margin(mixture)
        return bool(self._request.constraints.are_satisfied_by(bounds))

    def _run_search_episodes(self, mixture: Mixture, max_count: int) -> None:
        counts = self._estimates.sampled_counts[mixture.rows]
        required_counts = self._get_required_counts(mixture)
        index = (counts / required_counts).argmin()
        row, count = int(mixture.rows[index]), int(counts[index])
        # Quadrupling rejects a poor candidate early, and needs few calls for a good one.
        missing_count = required_counts[index] - count
        new_count: float = min(count, self._sampler.test_size)
        if missing_count > 0:
            first_count = FIRST_BATCH_VIOLATIONS / (1 - self._request.constraints.max_probability)
            new_count = min(max(3 * count, first_count), missing_count)
        new_count = int(min(max(new_count, MIN_BATCH_SIZE), max_count))
        batch = self._sampler.run_search_episodes(self._weights[row], count, new_count)
        self._is_endless[row] = batch.is_incomplete.all()
        self._estimates.add_samples(row, self._request.to_columns(batch))

    def _test_candidate(self, mixture: Mixture) -> ConfirmationSample | None:
        rows, max_size = mixture.rows, self._estimates.confirmation_size
        is_endless = bool(self._is_endless[rows].any())
        sample = self._sampler.run_test(mixture, self._weights[rows], max_size, is_endless)
        if sample.is_accepted:
            return sample
        for row, batch in zip(rows, sample.batches, strict=True):
            self._estimates.add_samples(int(row), self._request.to_columns(batch))
        return None
