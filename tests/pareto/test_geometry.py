import numpy as np
import pytest
from hypothesis import given

from steelyard.pareto import indicators
from steelyard.pareto.geometry import convex_coverage_set, non_dominated
from tests.pareto.point_sets import POINTS, few_examples, small_point_sets


@few_examples
@given(small_point_sets)
def test_non_dominated_matches_pairwise_comparison(points):
    expected = {
        tuple(p) for p in points if not any((q >= p).all() and (q > p).any() for q in points)
    }
    assert sorted(map(tuple, points[non_dominated(points)])) == sorted(expected)


@pytest.mark.parametrize("units", [[1, 1], [1e9, 1e-6]])
def test_the_convex_coverage_set_excludes_concave_and_edge_points(units):
    assert POINTS[convex_coverage_set(POINTS * units)].tolist() == [[0, 4], [4, 0], [3, 3]]


@few_examples
@given(small_point_sets)
def test_the_convex_coverage_set_loses_no_utility(points):
    weights = np.random.default_rng(0).dirichlet(np.ones(points.shape[1]), 50)
    coverage_set = points[convex_coverage_set(points)]
    assert indicators.maximum_utility_loss(coverage_set, points, weights) < 1e-9
