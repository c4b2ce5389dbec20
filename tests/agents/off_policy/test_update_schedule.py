import numpy as np
import pytest

from steelyard import CN
from tests.agents.helpers import build_agent


@pytest.mark.parametrize(
    ("config", "shape", "expected"),
    [
        (CN(updates_per_step=1.25), (1,), 5),
        (CN(updates_per_step=2.5), (1,), 5),
        (CN(updates_per_step=0.01), (1,), 1),
        (CN(updates_per_step=2.5, batch_size=4096), (1,), 1),
        (CN(updates_per_step=2.5), (48, 48, 3), 1),
        (CN.paper(), (1,), 1),
    ],
)
def test_the_updates_of_a_call_are_split_evenly_into_small_blocks(config, shape, expected):
    agent = build_agent(config, observation_shape=shape)
    assert agent.update_schedule.block_size == agent.sampler.block_size == expected


@pytest.mark.parametrize(
    ("step_count", "rate_multiplier", "expected"),
    [(100, 1.0, (0, 2)), (101, 1.0, (1, 2)), (101, 2.5, (2, 4.5))],
)
def test_updates_accumulate_after_the_warmup(step_count, rate_multiplier, expected):
    schedule = build_agent(CN(updates_per_step=1.25, warmup_steps=100)).update_schedule
    assert schedule.count_due_blocks(step_count, np.float32(2), rate_multiplier) == expected
