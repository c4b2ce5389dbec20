import pytest

import steelyard
from steelyard import SteelyardError
from tests.runs.small_runs import SPECIAL_OBJECTIVE_NAMES


def test_load_accepts_the_policy_file_and_rejects_non_paths(evaluated_run):
    assert steelyard.load(evaluated_run.out / "policy.safetensors").objectives == tuple(
        SPECIAL_OBJECTIVE_NAMES
    )
    with pytest.raises(SteelyardError, match="path of a run directory"):
        steelyard.load(evaluated_run)
