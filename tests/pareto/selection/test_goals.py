import dataclasses

import numpy as np
import pytest

from steelyard.errors import SteelyardError
from tests.pareto.selection.fakes import COST, GAIN, WEAR, make_deterministic_front, make_front

# Gain, cost and wear. The first row does nothing.
TOTALS = np.array([[0, 0, 0], [4, 30, 5], [7, 60, 4], [7, 50, 8], [10, 100, 10]])
FRONT = make_deterministic_front(TOTALS, (GAIN, COST, WEAR))


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize(
    ("arguments", "expected_row"),
    [
        ({}, 2),
        ({"minimize": "cost"}, 0),
        ({"minimize": "cost", "at_least": {"gain": 5}}, 3),
        ({"minimize": {"cost": 1, "wear": 3}, "at_least": {"gain": 5}}, 2),
        ({"maximize": "gain", "at_most": {"cost": 60, "wear": 7}}, 2),
        ({"maximize": "gain", "minimize": "cost"}, 0),
        ({"maximize": {"gain": 10}, "minimize": "cost"}, 3),
        ({"maximize": {"gain": 20}, "minimize": "cost"}, 4),
        ({"maximize": [10, 0, 0], "minimize": [0, 1, 0]}, 3),
        ({"max_min": ["cost", "wear"], "at_least": {"gain": 5}}, 3),
        ({"max_min": {"cost": 10, "wear": 1}, "at_least": {"gain": 5}}, 2),
        ({"target": [4, 30, 5]}, 1),
        ({"target": [10, 90, 9]}, 4),
        ({"target": {"gain": 7, "cost": 55}}, 3),
        ({"target": {"cost": 55, "wear": 9}}, 3),
        ({"weights": [0.25, 0.375, 0.375], "at_most": {"cost": 30}}, 1),
    ],
)
def test_goals_select_the_optimum_in_the_users_signs(arguments, expected_row, confirm):
    choice = FRONT.pick(**arguments, confirm=confirm)
    assert choice.totals.tolist() == TOTALS[expected_row].tolist()
    assert choice.returns.tolist() == (TOTALS[expected_row] * [0.5, -0.5, -0.5]).tolist()
    assert choice.confirmed == confirm


def test_max_min_divides_by_the_scales():
    front = make_deterministic_front(np.array([[0, 12], [3, 8], [5, 5], [9, 0]]))
    assert front.pick(max_min=["a", "b"]).totals.tolist() == [5, 5]
    assert front.pick(max_min={"a": 1, "b": 2}).totals.tolist() == [3, 8]


@pytest.mark.parametrize("goal", [{"max_min": ["a", "b"]}, {"target": [0.75, 0.75]}])
def test_a_mixture_reaches_a_goal_between_the_rows(goal):
    choice = make_deterministic_front(np.array([[0, 3], [1, 0]])).pick(**goal, mix=True)
    assert choice.probabilities == pytest.approx([0.25, 0.75])
    assert choice.totals == pytest.approx([0.75, 0.75])


def test_no_goal_gives_a_compromise_on_a_noisy_front_with_many_idle_rows():
    def sample(row, count, rng):
        effort = max(row - 40, 0) / 23
        return effort * np.array([10, 100, 1]) * rng.normal(1, 0.2, (count, 3))

    for seed in range(5):
        choice = make_front(sample, 64, seed=seed, specs=(GAIN, COST, WEAR)).pick(seed=seed)
        assert 3.5 < choice.totals[0] < 6.5


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"minimize": {"cost": 1, "wear": 3}}, "the lowest cost + 3 × wear"),
        ({"maximize": {"gain": 2}, "minimize": "cost"}, "the highest 2 × gain − cost"),
        ({"max_min": {"cost": 10, "wear": 1}}, "the lowest max(cost / 10, wear)"),
        ({"target": {"cost": 55}}, "the target cost = 55 EUR"),
    ],
)
def test_a_choice_states_its_goal(arguments, expected):
    assert str(FRONT.pick(**arguments, confirm=False)).startswith(f"For {expected}:")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"maximize": "cost"}, "'cost', which is minimized. Use minimize"),
        ({"minimize": {"cost": 1, "gain": 1}}, "'gain', which is maximized. Use maximize"),
        ({"maximize": [1, 1, 0]}, "Use minimize"),
        ({"at_least": {"cost": -120}}, r"Use at_most \(--at-most\)"),
        ({"at_most": {"gain": 3}}, "Use at_least.*direction='minimize'"),
        ({"at_most": {"cots": 3}}, "Did you mean 'cost'"),
        ({"at_most": {"cost": -np.inf}}, "finite number"),
        ({"minimize": "cost", "target": [1, 2, 3]}, "minimize and target are conflicting"),
        ({"maximize": "gain", "weights": [1, 1, 1]}, "conflicting"),
        ({"weights": [1, 1, 1], "mix": True}, "Omit one"),
        ({"weights": [1, 1]}, "3 are needed"),
        ({"max_min": "cost"}, "two or more"),
        ({"max_min": ["gain", "cost"]}, "all maximized or all minimized"),
        ({"max_min": {"cost": 0, "wear": 1}}, "positive scales"),
        ({"max_min": ["cost", "ware"]}, "Did you mean 'wear'"),
        ({"target": [1, 2]}, "finite total for each"),
        ({"target": 5}, "finite total for each"),
        ({"target": {"cost": "low"}}, "finite total for each"),
    ],
)
def test_invalid_requests_are_rejected_before_any_episode(arguments, message):
    front = dataclasses.replace(FRONT, open_sampler=lambda seed: pytest.fail("Opened a sampler."))
    with pytest.raises(SteelyardError, match=message):
        front.pick(**arguments)
