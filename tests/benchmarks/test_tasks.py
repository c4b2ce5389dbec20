"""The benchmark tasks' computed values against plain simulation."""

from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.tasks import Carts, Cue, Harvest, Ice, Inventory, Knapsack, ScaleRewards

GAMMA = 0.8


def make_policy(act):
    return SimpleNamespace(act=act, reset=lambda: None)


def assert_simulated_utility(expected, task, act, weights, episodes=150):
    utilities = np.zeros(episodes)
    for episode in range(episodes):
        observation, info = task.reset(seed=episode)
        for step in range(30):
            observation, reward, terminated, _, info = task.step(
                act(observation, weights[0], **info)
            )
            utilities[episode] += GAMMA**step * weights[0] @ reward
            if terminated:
                break
    error = utilities.std() / np.sqrt(episodes)
    assert utilities.mean() == pytest.approx(expected[0], abs=3.5 * error)


def sample_weights(task, count=1):
    return np.random.default_rng(0).dirichlet(np.full(len(task.objectives), 2), count)


@pytest.mark.parametrize("task_class", [Inventory, Harvest, Knapsack, Ice, Carts, Cue])
def test_random_utility_matches_a_simulated_random_policy(task_class):
    task = task_class()
    task.action_space.seed(0)
    weights = sample_weights(task)

    def act(observation, row, action_mask=None):
        return task.action_space.sample(action_mask)

    assert_simulated_utility(task.compute_random_utility(weights, GAMMA), task, act, weights)


@pytest.mark.parametrize("task_class", [Inventory, Harvest, Knapsack, Ice])
def test_the_tabular_optimum_is_attained_and_needs_the_weights(task_class):
    task = task_class()
    weights = sample_weights(task)
    greedy = task._compute_action_values(weights, GAMMA)[..., 0].argmax(axis=1)
    table = {
        observation.tobytes(): a for observation, a in zip(task._observations, greedy, strict=True)
    }

    def act(observation, row, action_mask=None):
        return table[observation.tobytes()]

    optimal = task.compute_optimal_utility(weights, GAMMA)
    assert_simulated_utility(optimal, task, act, weights)
    np.testing.assert_allclose(
        task.compute_delivered_utility(make_policy(act), weights, GAMMA), optimal
    )

    many_weights = np.random.default_rng(0).dirichlet(np.ones(len(task.objectives)), 64)
    unconditioned, best, random = (
        utility(many_weights, 0.95).mean()
        for utility in (
            task.compute_unconditioned_utility,
            task.compute_optimal_utility,
            task.compute_random_utility,
        )
    )
    assert (unconditioned - random) / (best - random) < 0.92


@pytest.mark.parametrize("strength", [1.0, 0.0])
def test_the_carts_utility_of_a_controller_matches_simulation(strength):
    task = Carts()
    weights = sample_weights(task)
    gain = strength * task.solve_riccati(weights[0], GAMMA)[0]

    def act(observation, row):
        return gain @ observation

    delivered_utility = task.compute_delivered_utility(
        make_policy(act), weights, GAMMA, episodes=100
    )
    assert_simulated_utility(delivered_utility, task, act, weights, episodes=300)
    assert np.allclose(delivered_utility, task.compute_optimal_utility(weights, GAMMA)) == (
        strength == 1
    )


def test_only_remembering_the_cue_attains_its_optimum():
    task = Cue()
    weights = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    cues = []

    def act_with_memory(observation, row):
        cues.extend(observation[:1][observation[:1] != 0])
        best = int((task.PRIZES @ row).argmax())
        return best if best == 2 else best ^ int(cues[-1] > 0)

    def delivered_utility(act):
        return task.compute_delivered_utility(make_policy(act), weights, GAMMA) / GAMMA**15

    np.testing.assert_allclose(
        task.compute_optimal_utility(weights, GAMMA) / GAMMA**15, [0.9, 0.6, 0.8]
    )
    np.testing.assert_allclose(delivered_utility(act_with_memory), [0.9, 0.6, 0.8])
    np.testing.assert_allclose(delivered_utility(lambda *_: 0), 0.5)
    np.testing.assert_allclose(task.compute_memoryless_utility(weights, GAMMA) / GAMMA**15, 0.6)


def test_rescaling_changes_only_the_units():
    plain, rescaled = Inventory(), ScaleRewards(Inventory(), [1000, 0.01, 1])
    plain.reset(seed=1)
    rescaled.reset(seed=1)
    for action in [3, 0, 0, 1]:
        np.testing.assert_allclose(
            rescaled.step(action)[1], plain.step(action)[1] * [1000, 0.01, 1]
        )
