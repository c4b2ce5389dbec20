import numpy as np
import pytest

import steelyard
from steelyard.envs.factory import EnvRequiredError
from tests.runs.small_runs import STEPS, assert_same_policy, make_bandit, raise_error
from tests.stored_runs.make import FIXTURE_DIRECTORY


def test_the_stored_run_equals_the_returned_one(evaluated_run):
    run = steelyard.load_run(evaluated_run.out, env=lambda: raise_error(AssertionError()))
    assert_same_policy(run.policy, evaluated_run.policy)
    assert run.front.to_json() == evaluated_run.front.to_json()
    assert repr(run.diagnosis) == repr(evaluated_run.diagnosis)
    assert list(run.baselines) == list(evaluated_run.baselines) != []
    np.testing.assert_array_equal(run.episodes.returns, evaluated_run.episodes.returns)
    for name in ("steps", "evaluation_steps", "seconds", "out", "dropped_episodes"):
        assert getattr(run, name) == getattr(evaluated_run, name)
    assert run.metrics.keys() == evaluated_run.metrics.keys()


def test_confirming_a_pick_needs_the_users_environment(evaluated_run):
    front = steelyard.load_run(evaluated_run.out).front
    assert not front.pick(confirm=False).confirmed
    with pytest.raises(EnvRequiredError, match="env="):
        front.pick()
    assert steelyard.load_run(evaluated_run.out, make_bandit).front.pick().confirmed


def test_a_run_that_was_not_evaluated(uninterrupted_run):
    run = steelyard.load_run(uninterrupted_run.out)
    assert (run.steps, run.front, run.diagnosis, run.baselines) == (STEPS, None, None, {})


def test_a_format_1_run():
    run = steelyard.load_run(FIXTURE_DIRECTORY / "format-1-cn-calibrated-diverse")
    assert run.evaluation_steps == run.front.evaluation_steps > 0
    assert (run.diagnosis, run.baselines) == (None, {})
    assert len(run.episodes) > 0
