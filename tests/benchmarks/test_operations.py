"""The operations benchmark's simulators, references, search and score."""

import sys
from pathlib import Path

import numpy as np
import pytest

# The benchmarks are scripts, which import each other by their file names.
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import operations_score
from operations_baselines import measure_baselines
from operations_depot import Depot
from operations_episodes import run_episodes
from operations_heating import HeatNetwork
from operations_irrigation import Irrigation
from operations_reactor import Reactor
from operations_search import search_parameters


class ShortHeatNetwork(HeatNetwork):
    horizon = 72


class ShortReactor(Reactor):
    horizon = 12


SEEDS = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize(
    ("env_class", "flat_action", "action"),
    [
        (Irrigation, [5.5] * 12, np.full(12, 5.5)),
        (Depot, [1, *range(6, 12)], {"generators": 1, "power": np.arange(6.0, 12)}),
        (ShortHeatNetwork, [200.0], np.array([200.0])),
        (Reactor, [6.0, 70.0], np.array([6.0, 70.0])),
    ],
)
def test_array_simulation_equals_gymnasium_episodes(env_class, flat_action, action):
    expected = run_episodes(env_class, lambda rows: [action] * len(rows), SEEDS)
    totals = env_class().evaluate_constants(np.array([flat_action] * 2), SEEDS)
    assert np.abs(expected).max((0, 1)).all()
    np.testing.assert_allclose(totals, expected, atol=1e-6)


def test_reactor_terminates_when_it_overheats():
    env = Reactor()
    env.reset(seed=0)
    assert any(env.step(np.array([8.0, 0.0]))[2] for _ in range(20))


@pytest.mark.parametrize("env_class", [ShortHeatNetwork, ShortReactor])
def test_optimal_policy_obtains_its_computed_value(env_class):
    env = env_class()
    weights = np.array([[0.6, 0.2, 0.2]]) / env.units
    _, values = env.solve(weights)
    initial_levels = np.linspace(*env.initial_level_range)
    expected = np.interp(initial_levels, env.levels, values.mean(0)[:, 0]).mean()
    utilities = env.evaluate_optimum(weights, np.arange(1000)[None])[0] @ weights[0]
    assert utilities.mean() == pytest.approx(expected, abs=3.5 * utilities.std() / 1000**0.5)


def test_search_finds_the_optimum_for_each_weight_vector():
    def evaluate(points):
        return -np.column_stack([((points - center) ** 2).sum(1) for center in (1, 5)])

    weights = np.array([[1, 0], [0.25, 0.75]])
    points, _ = search_parameters(evaluate, ([0, 0, 0, 2], [6, 6, 6, 2]), weights)
    np.testing.assert_allclose(points, [[1, 1, 1, 2], [4, 4, 4, 2]], atol=0.25)


@pytest.mark.parametrize(
    "env_class",
    [
        ShortHeatNetwork,
        ShortReactor,
        pytest.param(Depot, marks=pytest.mark.slow),
        pytest.param(Irrigation, marks=pytest.mark.slow),
    ],
)
def test_reference_scores_1_and_best_constant_scores_0(env_class):
    env = env_class()
    env.tuning_episode_count = 16
    weights = np.array([[0.4, 0.4, 0.2]]) / env.units
    baselines = measure_baselines(env, weights, np.arange(32)[None])
    reference, constant = baselines["reference_totals"], baselines["constant_totals"]
    gains = (reference - constant)[0] @ weights[0]
    assert gains.mean() > 3 * gains.std() / len(gains) ** 0.5
    for totals, score in [(reference, 1), (constant, 0), (2 * reference - constant, 2)]:
        result = operations_score.score_totals(totals, baselines, weights)
        assert result == pytest.approx((score, 0), abs=1e-9)


def test_standard_error_equals_hand_calculation():
    # The mean regrets are 2 and 4, with the variances 1 and 4; the constants' sum to 20.
    regrets, constant_regrets = np.array([[1, 3], [2, 6]]), np.array([[8], [12]])
    result = operations_score.compute_score(regrets, constant_regrets)
    assert result == pytest.approx((0.7, 5**0.5 / 20))
