import numpy as np
import pytest

from steelyard.agents.neural.warm_start import compute_schedule_step, is_actor_frozen
from tests.agents.helpers import make_run_spec


@pytest.mark.parametrize(
    ("warm_start", "steps", "expected"),
    [
        (None, 1000, [0, 400, 1000]),
        ("policy", 1000, [500, 700, 1000]),
        ("policy", None, [40_000, 40_400, 41_000]),
    ],
)
def test_a_warm_start_skips_the_first_part_of_its_schedules(warm_start, steps, expected):
    run_spec = make_run_spec(warm_start=warm_start, steps=steps)
    assert compute_schedule_step(np.int32([0, 400, 1000]), run_spec).tolist() == expected


@pytest.mark.parametrize("warm_start", [None, "policy", "policy_and_critic"])
def test_the_actor_is_frozen_only_while_a_new_critic_is_fitted(warm_start):
    run_spec = make_run_spec(warm_start=warm_start, steps=1000)
    assert is_actor_frozen(np.int32(150), run_spec, 50) == (warm_start == "policy")
    assert not is_actor_frozen(np.int32(151), run_spec, 50)
