"""The episodes of one `pick`: search episodes on common seeds, and tests on seeds of their own."""

import numpy as np

from steelyard.pareto.episodes import EpisodeBatch, EpisodeSampler
from steelyard.pareto.selection.confirmation import ConfirmationSample
from steelyard.pareto.selection.estimates import Mixture
from steelyard.pareto.selection.request import Request

MEASUREMENT_EPISODES = 256
"""The sample size where no limit is set, or none can be confirmed."""


class BudgetedSampler:
    def __init__(
        self, sampler: EpisodeSampler, request: Request, budget: int, test_size: int
    ) -> None:
        self._sampler, self._request = sampler, request
        self.budget, self.test_size = budget, test_size
        self.episode_count = 0

    @property
    def steps(self) -> int:
        return self._sampler.steps

    def run_search_episodes(self, weights: np.ndarray, start: int, count: int) -> EpisodeBatch:
        batch = self._sampler.run_episodes(weights[None], start + np.arange(count)).select(0)
        if not self.episode_count:
            self._sampler.check_seeding()
        self.episode_count += count
        return batch

    def run_test(
        self, mixture: Mixture, components: np.ndarray, max_size: int, is_endless: bool
    ) -> ConfirmationSample:
        """Extends the test while it fails, if it is predicted to pass at `max_size` episodes."""
        size = min(self.test_size, MEASUREMENT_EPISODES) if is_endless else self.test_size
        sample = self._draw_sample(mixture, components, size)
        while (
            not (sample.find_invalidity() or sample.passes_test())
            and sample.episode_count + size <= max_size
            and self.episode_count + size <= self.budget
            and sample.passes_test(max_size)
        ):
            sample = sample.extend(self._draw_sample(mixture, components, size))
        return sample

    def _draw_sample(
        self, mixture: Mixture, components: np.ndarray, size: int
    ) -> ConfirmationSample:
        sampler, batches = self._sampler, []
        dropped_before = sampler.dropped_count
        # Stratified: each row gets its fraction of `size`, and at least 2 for a variance.
        counts = np.maximum(np.ceil(mixture.probabilities * size), 2).astype(int)
        counts[counts.argmax()] += size - counts.sum()
        for weights, count in zip(components, counts, strict=True):
            # Search episodes have seed indices below the budget.
            indices = self.budget + self.episode_count + np.arange(count)
            batches.append(sampler.run_episodes(weights[None], indices).select(0))
            self.episode_count += int(count)
        sampler.check_seeding()
        dropped_count = sampler.dropped_count - dropped_before
        return ConfirmationSample(
            self._request, mixture, components, batches, sampler.seeding, dropped_count
        )
