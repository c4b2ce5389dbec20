import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.training.metric_sums import MetricSums


def test_means_are_weighted_by_the_update_count():
    sums = MetricSums.from_names(("entropy", "update_count", "loss"))
    assert sums.compute_means() == {}
    for update_count, loss, entropy in [(1, 8, 1), (0, np.nan, np.inf), (3, 4, -1)]:
        sums = sums.add_update({"update_count": update_count, "loss": loss, "entropy": entropy})
    assert sums.compute_means() == {"update_count": 4, "loss": 5, "entropy": -0.5}


def test_an_agent_may_report_no_metrics():
    assert MetricSums.from_names(()).add_update({}).compute_means() == {}


def test_metrics_without_an_update_count_are_rejected():
    with pytest.raises(SteelyardError, match=r"\['loss'\] without 'update_count'"):
        MetricSums.from_names(("loss",))
