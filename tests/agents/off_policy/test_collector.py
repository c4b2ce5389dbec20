import numpy as np
import pytest

from steelyard import MO
from steelyard.jax_utils.counters import MAX_COUNT
from steelyard.jax_utils.progress import compute_progress
from tests.agents.helpers import (
    KEY,
    NUM_ENVS,
    SMALL_Q_OPTIONS,
    build_agent,
    jit_method,
    make_transition,
)


@pytest.mark.parametrize(
    ("before", "after", "progress"),
    [(3 * 2**29, 3 * 2**29 + 4, 0.75), (MAX_COUNT - 1, MAX_COUNT, 1), (MAX_COUNT, MAX_COUNT, 1)],
)
def test_the_step_count_reaches_the_largest_budget(before, after, progress):
    collector = build_agent(MO(**SMALL_Q_OPTIONS)).collector
    state = jit_method(collector, "init")(KEY)._replace(step_count=np.int32(before))
    state = jit_method(collector, "observe")(state, make_transition(np.zeros((NUM_ENVS, 1))))
    assert state.step_count == after
    assert compute_progress(state.step_count, MAX_COUNT) == pytest.approx(progress)
