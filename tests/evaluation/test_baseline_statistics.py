"""The comparisons' arithmetic and the search for constants, without an environment."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from steelyard.envs.spaces.codec import Spaces
from steelyard.evaluation.baseline_statistics import (
    PairedDifferences,
    UtilityGain,
    compute_clear_deficits,
    is_beyond_front,
)
from steelyard.evaluation.constant_search import search_constants

PRICES = np.linspace([0, 1], [1, 0], 101)
NOISE = np.tile([1.0, -1.0], 8)
"""The standard error of its mean is 1 / √15 = 0.258, and the 95% half-width 0.550."""


@pytest.mark.parametrize(
    ("mean", "noise", "expected"),
    [(0.56, 1, True), (0.54, 1, None), (0.02, 1, None), (0.009, 1, False), (0.009, 0.01, True)],
)
def test_a_gain_is_judged_by_its_interval_and_its_standard_error(mean, noise, expected):
    assert UtilityGain.from_pairs(noise * NOISE + mean).is_outperformed is expected


def test_relations_follow_the_paired_intervals():
    means = np.array([[1, 1], [-1, -1], [1, -1], [1, 0.5]])
    differences = PairedDifferences.from_totals(means[:, None] + NOISE[:, None], np.zeros((16, 2)))
    assert differences.classify_points() == ("dominates", "dominated", "trade_off", "undecided")


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ([[-0.01, 0], [-0.3, 0.7], [-1, 1]], False),  # Slightly better at a corner.
        ([[-0.2, 0], [0.5, -1], [-0.6, 0.3]], True),  # Cheaper at the same service level.
    ],
)
def test_only_a_material_deficit_puts_a_baseline_beyond_the_front(differences, expected):
    samples = np.repeat(np.array(differences)[:, None], 4, axis=1)
    assert is_beyond_front(compute_clear_deficits(samples, PRICES)) is expected


@pytest.mark.parametrize(
    ("space", "optimum", "tolerance"),
    [
        (Discrete(20, start=5), [18], 0),
        (Discrete(1_000), [320], 32),
        (MultiDiscrete([9, 9]), [2, 7], 1),
        (Box(-1, 7, (1,)), [0], 1e-6),
        (Box(0, 10, (2,)), [3.5, 8], 1),
    ],
)
def test_the_search_approaches_the_best_constant_within_its_episodes(space, optimum, tolerance):
    spaces, episodes = Spaces(Box(0, 1, (1,)), space, ("reward",)), set()

    def decode_actions(actions):
        return np.reshape(spaces.decode_actions(actions), (len(actions), -1))

    def run_constants(actions, seed_count):
        values = decode_actions(actions)
        episodes.update((row.tobytes(), seed) for row in values for seed in range(seed_count))
        return (
            -((values - optimum) ** 2).sum(axis=1)[:, None, None] + np.arange(seed_count)[:, None]
        )

    table = search_constants(spaces, run_constants, 100, lambda _: np.ones((1, 1)))
    best = decode_actions(table.actions[table.find_best(np.ones((1, 1)))])
    assert np.abs(best - optimum).max() <= tolerance
    assert len(episodes) <= 100
