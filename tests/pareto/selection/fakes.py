"""Synthetic fronts that can run episodes, and whose true distributions are known."""

import contextlib
import functools

import numpy as np

from steelyard.objectives import Objective, get_signs
from steelyard.pareto import confidence
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.pareto.front import Front
from steelyard.pareto.totals import QUANTILE_LEVELS

PLAIN_SPECS = (Objective("a"), Objective("b"))
GAIN = Objective("gain", unit="kg")
COST = Objective("cost", unit="EUR", direction="minimize")
WEAR = Objective("wear", direction="minimize")


class FakeSampler(contextlib.nullcontext):
    """Row r has the totals `sample(r, episodes, rng)`, and returns of half of them.

    Equal calls get equal random numbers.
    """

    seeding, dropped_count = "seeded", 0

    def __init__(self, sample, row_count, seed, length=1, signs=1):
        super().__init__(self)
        self.sample, self.row_count, self.seed, self.length = sample, row_count, seed, length
        self.signs, self.steps, self.seed_indices = signs, 0, []

    def run_episodes(self, weights, seed_indices):
        self.seed_indices.append(seed_indices)
        rng = np.random.default_rng([self.seed, seed_indices[0]])
        rows = np.round(np.asarray(weights)[:, 0] * (self.row_count - 1)).astype(int)
        totals = np.array([self.sample(row, len(seed_indices), rng) for row in rows], float)
        sums, lengths = totals * self.signs, np.full(totals.shape[:2], self.length)
        self.steps += int(lengths.sum())
        return EpisodeBatch(sums / 2, sums, lengths, lengths < 0, lengths, lengths < 0)

    def check_seeding(self):
        pass


def make_front(sample, row_count, episodes=16, seed=0, length=1, specs=PLAIN_SPECS):
    """A front whose row r has the totals `sample(r, episodes, rng)`."""
    fractions, signs = np.linspace(0, 1, row_count), get_signs(specs)
    weights = np.column_stack([fractions, *[(1 - fractions) / (len(specs) - 1)] * (len(specs) - 1)])
    open_sampler = functools.partial(FakeSampler, sample, row_count, length=length, signs=signs)
    batch = open_sampler(10**9 + seed).run_episodes(weights, np.arange(episodes))
    totals = batch.totals * signs
    return Front(
        weights,
        confidence.compute_mean(batch.returns),
        tuple(spec.name for spec in specs),
        0.9,
        confidence.compute_standard_error(batch.returns),
        np.full(row_count, episodes),
        np.ones(row_count, bool),
        objective_specs=specs,
        open_sampler=open_sampler,
        totals=confidence.compute_mean(totals),
        total_intervals=confidence.compute_interval(totals),
        total_stds=confidence.compute_standard_error(totals) * np.sqrt(episodes),
        total_quantiles=np.quantile(totals, QUANTILE_LEVELS, axis=1).transpose(1, 2, 0),
        lengths=np.full(row_count, length),
    )


def make_deterministic_front(points, specs=PLAIN_SPECS):
    return make_front(lambda row, n, rng: np.tile(points[row], (n, 1)), len(points), specs=specs)
