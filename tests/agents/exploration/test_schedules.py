import numpy as np
import pytest

from steelyard import CN
from steelyard.jax_utils.counters import MAX_COUNT
from tests.agents.helpers import build_agent, jit_method

UNBOUNDED = {"has_external_weights": True}
EXTERNAL = {"has_external_weights": True, "steps": 120_000}
RANDOM = {"steps": 120_000}


@pytest.mark.parametrize(
    ("run", "step_count", "epsilon", "archive_replay_scale"),
    [
        (UNBOUNDED, 0, 1, 1),
        (UNBOUNDED, 20_000, 0.05, 1 / 2),
        (UNBOUNDED, 200_000, 0.01, 1 / 1001),
        (UNBOUNDED, MAX_COUNT, 0.01, 0),
        (EXTERNAL, 30_000, 0.05, 1 / 2),
        (EXTERNAL, 120_000, 0.1 / 257, 1 / 257),
        (RANDOM, 15_000, 0.55, 7 / 8),
        (RANDOM, 120_000, 0.1, 0),
    ],
)
def test_default_schedules(run, step_count, epsilon, archive_replay_scale):
    schedule = build_agent(CN(), **run).exploration_schedule
    rates = jit_method(schedule, "__call__")(np.int32(step_count))
    assert rates == pytest.approx((epsilon, archive_replay_scale), abs=1e-6)
