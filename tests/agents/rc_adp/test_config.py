from dataclasses import replace

import pytest

from steelyard import RCADP, SteelyardError
from steelyard.specs import RunSpec

RUN_SPEC = RunSpec(observation_shape=(3,), objective_count=2, gamma=0.8, action_size=1, angles=(0,))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"observation_shape": (8, 8, 3)}, "images"),
        ({"observation_shape": (5_000,)}, "at most 2000"),
        ({"gamma": 1.0}, "below 1"),
    ],
)
def test_unsupported_task_is_rejected(changes, cause):
    with pytest.raises(SteelyardError, match=cause):
        RCADP().resolve_defaults(replace(RUN_SPEC, **changes))


@pytest.mark.parametrize(
    ("make_config", "option"),
    [
        (RCADP, "forgetting"),
        (RCADP, "step_size"),
        (RCADP.online, "anchors"),
        (RCADP.online, "sarsa_fraction"),
    ],
)
def test_option_of_another_mode_is_rejected(make_config, option):
    with pytest.raises(SteelyardError, match=f"ignore {option}"):
        make_config(**{option: 1})


@pytest.mark.parametrize("name", ["walk_steps", "sweeps"])
def test_minimum_above_maximum_is_rejected(name):
    with pytest.raises(SteelyardError, match=f"min_{name}=9 must not exceed max_{name}=8"):
        RCADP(**{f"min_{name}": 9, f"max_{name}": 8})
