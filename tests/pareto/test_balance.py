import numpy as np
import pytest
from hypothesis import given

from steelyard.pareto.balance import compute_balance_scores, compute_compromise_scores
from tests.pareto.point_sets import few_examples, small_point_sets

EFFORTS = np.linspace(0, 1, 21)


@pytest.mark.parametrize("cost_count", [1, 2, 5])
@pytest.mark.parametrize(("exponent", "expected"), [(1, 0.5), (2, 0.62), (0.5, 0.38), (0.25, 0.28)])
def test_the_compromise_ignores_how_many_costs_favor_idling(cost_count, exponent, expected):
    """`expected` solves effort = 1 - effort**exponent."""
    points = np.column_stack([EFFORTS, *[-(EFFORTS**exponent)] * cost_count])
    assert EFFORTS[compute_compromise_scores(points).argmax()] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        pytest.param([[0, 0, 0], [6, -10, -1], [10, -7, -10]], 1, id="each is worst somewhere"),
        pytest.param([[0, 0, 0], [5, -9, -9], [10, -10, -10]], 1, id="start-up cost"),
        pytest.param([[0, 0, 0], [0.3, -0.1, -0.1], [5, -9.8, -9], [10, -10, -10]], 2, id="noise"),
        pytest.param([[0, 0, 0], [5, -5, -5], [10, -10, -10], [-99, -1, -1]], 1, id="outlier"),
        pytest.param([[0, 0, 0], [9, 0, -7], [0, 9, -7], [4, 4, -6]], 3, id="two gains"),
        pytest.param([[0, 0, 7], [5, -6, 7], [10, -10, 7]], 1, id="constant objective"),
    ],
)
def test_the_compromise_is_not_the_idle_point(points, expected):
    assert compute_compromise_scores(np.array(points, float)).argmax() == expected


@few_examples
@given(small_point_sets)
def test_a_dominated_point_scores_below_its_dominator(points):
    dominates = (points[:, None] >= points).all(axis=2) & (points[:, None] > points).any(axis=2)
    for scores in (compute_balance_scores(points), compute_compromise_scores(points)):
        assert (scores[:, None] > scores)[dominates].all()
