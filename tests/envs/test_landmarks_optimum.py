import numpy as np

from steelyard.envs.landmarks import Landmarks
from steelyard.envs.landmarks_optimum import compute_optimal_scalarized_returns


def test_the_optimum_is_a_straight_path_when_the_time_limit_allows_no_more():
    env = Landmarks(peaks=[[40, 20]], time_limit=6)
    rewards = 2 * (1 - np.array([10, 8, 6, 4, 2, 0]) / 30)
    expected = (rewards * 0.9 ** np.arange(6)).sum()
    optimal = compute_optimal_scalarized_returns(env, [[1], [3]], gamma=0.9)
    np.testing.assert_allclose(optimal, [expected, 3 * expected], rtol=1e-4)
