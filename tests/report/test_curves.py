import numpy as np
import pytest

from steelyard.report.curves import compute_curves
from steelyard.storage.episodes import EpisodeLog


def test_the_curves_of_a_million_episodes_are_binned_means():
    steps = np.arange(1, 1_000_001)
    column = steps[:, None] / 1e6
    curves = compute_curves(
        EpisodeLog(steps, steps, steps, np.ones_like(column), column, 1 - column[:, 0])
    )
    assert len(curves["step"]) == 150
    assert curves["utility"] == pytest.approx(np.array(curves["step"]) / 1e6)
    assert curves["regret"] == pytest.approx(1 - np.array(curves["utility"]))
