"""The test of one candidate against the limits, on episodes not used to select it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from steelyard.objectives import get_signs
from steelyard.pareto import confidence
from steelyard.pareto.episodes import EpisodeBatch, Seeding
from steelyard.pareto.selection.choice import Choice
from steelyard.pareto.selection.estimates import Mixture, summarize_samples
from steelyard.pareto.selection.request import Request
from steelyard.pareto.totals import apply_signs, find_horizon

RECOMMENDED_TEST_COUNT = 4
"""The budget to recommend, in tests: enough for the search and for a rejected candidate."""


@dataclass(frozen=True, eq=False)
class ConfirmationSample:
    request: Request
    mixture: Mixture
    components: np.ndarray
    """The weights of each row of `mixture`."""
    batches: list[EpisodeBatch]
    """For each row of `mixture`, its episodes in the order in which they started."""
    seeding: Seeding
    dropped_count: int

    def extend(self, other: Self) -> Self:
        pairs = zip(self.batches, other.batches, strict=True)
        batches = [EpisodeBatch.concatenate(pair) for pair in pairs]
        dropped_count = self.dropped_count + other.dropped_count
        return replace(other, batches=batches, dropped_count=dropped_count)

    @cached_property
    def _periods(self) -> list[int | None]:
        """The length of the cycle in which each row's episodes repeat, if they do."""
        is_seeded = self.seeding == "seeded"
        return [
            None if is_seeded else confidence.find_period(batch.digests) for batch in self.batches
        ]

    @cached_property
    def _whole_cycles(self) -> list[EpisodeBatch]:
        """Part of a cycle is a biased sample."""
        return [
            batch.select(slice(len(batch.lengths) % (period or 1), None))
            for batch, period in zip(self.batches, self._periods, strict=True)
        ]

    @cached_property
    def _samples(self) -> list[np.ndarray]:
        return list(map(self.request.to_columns, self._whole_cycles))

    @property
    def episode_count(self) -> int:
        return sum(map(len, self._samples))

    @property
    def is_mean_within_limits(self) -> bool:
        mean, _ = self._estimate_mean(self._samples)
        return bool(self.request.constraints.are_satisfied_by(mean))

    @property
    def is_accepted(self) -> bool:
        """Whether the test passes, or if it is not valid, whether the means satisfy the limits."""
        return self.is_mean_within_limits if self.find_invalidity() else self.passes_test()

    def passes_test(self, episode_count: int | None = None) -> bool:
        """With `episode_count`, the prediction for that sample size."""
        constraints, count = self.request.constraints, episode_count or self.episode_count
        means, stds, minimums = map(
            np.array, zip(*map(summarize_samples, self._samples), strict=True)
        )
        margin = self.mixture.compute_margin(means, stds, minimums, count, constraints)
        bounds = self.mixture.average(means) - margin
        bounds[constraints.probability_columns] = self._bound_probabilities(count)
        return bool(constraints.are_satisfied_by(bounds))

    def _bound_probabilities(self, episode_count: int) -> np.ndarray:
        """Exact lower confidence bounds, from the pooled episodes of all the components.

        The failure count of a stratified sample has lighter tails than the binomial with its mean
        (Hoeffding, 1956). The strata only approximate the mixture, whose failure rate is at most
        `ratio` times theirs.
        """
        constraints = self.request.constraints
        rates = np.vstack(self._samples)[:, constraints.probability_columns].mean(axis=0)
        risk = confidence.compute_test_risk(len(constraints))
        bounds = confidence.compute_binomial_lower_bound(rates, episode_count, risk)
        fractions = np.array(list(map(len, self._samples))) / self.episode_count
        ratio = (self.mixture.probabilities / fractions).max()
        return 1 - ratio * (1 - bounds)

    def find_invalidity(self) -> str | None:
        """Why this sample cannot confirm any limit, and the remedy; None if it can."""
        constraints = self.request.constraints
        if truncated_count := sum(int(batch.is_incomplete.sum()) for batch in self.batches):
            return (
                f"{truncated_count:,} episodes did not end and were truncated, so later rewards "
                "are unknown. Give episodes an end, with gymnasium.wrappers.TimeLimit."
            )
        if not constraints:
            return None
        if self.dropped_count:
            return (
                f"{self.dropped_count:,} episodes were dropped for a NaN or infinite value, and "
                "they may violate a limit. Make the environment return finite numbers."
            )
        count = sum(len(batch.returns) for batch in self.batches)
        if count < (required_count := constraints.min_test_size):
            mean_length = np.concatenate([batch.lengths for batch in self.batches]).mean()
            budget = RECOMMENDED_TEST_COUNT * required_count
            return (
                f"{count:,} episodes can miss an outcome as frequent as "
                f"{confidence.describe_unseen_event_rate(count)}. Give budget={budget} (at most "
                f"about {budget * mean_length:,.0f} steps), which allows {RECOMMENDED_TEST_COUNT} "
                f"tests; the minimum is {required_count:,}."
            )
        for samples, period in zip(self._samples, self._periods, strict=True):
            if self.seeding == "seeded" or period:
                continue
            if self.seeding == "sequential" or confidence.is_serially_dependent(
                samples[:, constraints.columns]
            ):
                return (
                    "episodes depend on the number of earlier resets, not on their seed alone, and "
                    f"{len(samples):,} of them did not cover that sequence twice. "
                    "In reset(), choose the episode with self.np_random."
                )
        return None

    def to_choice(self, gamma: float, episodes_played: int, evaluation_steps: int) -> Choice:
        request, batches = self.request, self._whole_cycles
        signs = get_signs(request.objective_specs)
        totals, total_intervals = self._estimate_mean(
            [apply_signs(batch.totals, signs) for batch in batches]
        )
        returns, intervals = self._estimate_mean([batch.returns for batch in batches])
        rates = self._estimate_mean(self._samples)[0][request.constraints.probability_columns]
        invalidity = self.find_invalidity()
        return Choice(
            request=request,
            gamma=gamma,
            components=self.components,
            probabilities=self.mixture.probabilities,
            totals=totals,
            total_intervals=total_intervals,
            returns=returns,
            intervals=intervals,
            **request.constraints.name_probabilities(rates, self.episode_count),
            length=float(self.mixture.probabilities @ [batch.lengths.mean() for batch in batches]),
            horizon=find_horizon(batches),
            confirmed=invalidity is None and self.passes_test(),
            episodes=self.episode_count,
            episodes_played=episodes_played,
            evaluation_steps=evaluation_steps,
            status=f"Not confirmed: {invalidity}" if invalidity else self._describe_confirmation(),
        )

    def _estimate_mean(self, samples: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The mixture's mean and its interval, from the samples of each component."""
        means = np.array(list(map(confidence.compute_mean, samples)))
        intervals = np.array(list(map(confidence.compute_interval, samples)))
        return self.mixture.average(means), np.tensordot(self.mixture.probabilities, intervals, 1)

    def _describe_confirmation(self) -> str:
        constraints = self.request.constraints
        if not constraints:
            return f"Confirmed on {self.episode_count:,} new episodes; no limits were set."
        # The binomial test assumes nothing about rare outcomes.
        has_mean_limit = len(constraints) > len(constraints.probability_columns)
        condition = f", for outcomes as rare as 1 in {confidence.RARE_EVENT_PERIOD} episodes"
        return (
            f"Confirmed on {self.episode_count:,} new episodes: the probability of confirming a "
            f"violated limit is at most {confidence.ERROR_RATE:.0%}{condition * has_mean_limit}."
        )
