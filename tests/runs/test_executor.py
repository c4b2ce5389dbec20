import functools

import numpy as np
import pytest

import steelyard
from steelyard import SteelyardError
from steelyard.runs import finalization
from tests.fakes import GymnasiumBandit, JaxBandit
from tests.runs.small_runs import (
    BANDIT,
    STEPS,
    assert_same_policy,
    raise_error,
    resume_small_run,
    train_small_run,
)


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, OSError, SteelyardError])
def test_an_error_after_training_carries_the_policy(uninterrupted_run, monkeypatch, error_type):
    monkeypatch.setattr(finalization, "measure_front", functools.partial(raise_error, error_type()))
    with pytest.raises(error_type, match=r"1,000 steps is in `error\.policy`") as raised:
        train_small_run(evaluate=True)
    assert_same_policy(raised.value.policy, uninterrupted_run.policy)


class FailingClose(GymnasiumBandit):
    def close(self):
        raise ConnectionError


def test_an_error_in_close_carries_the_policy():
    with pytest.raises(ConnectionError) as raised:
        train_small_run(env=lambda: FailingClose(BANDIT), copies=1)
    assert raised.value.policy.act(np.zeros(2), [0, 1]) == 1


def test_callback_error_carries_the_policy_and_prints_its_path(tmp_path, capsys):
    with pytest.raises(ZeroDivisionError) as raised:
        train_small_run(tmp_path, callback=lambda _: 1 / 0, progress=True)
    assert_same_policy(raised.value.policy, steelyard.load(tmp_path))
    assert f"step 252 is saved in {tmp_path}. Continue with: steelyard" in capsys.readouterr().err


class NanAtStep100(GymnasiumBandit):
    def step(self, action):
        observation, reward, *others = super().step(action)
        return observation, [0, np.nan] if self.steps == 100 else reward, *others


def test_a_dropped_episode_is_reported_and_counted_across_a_resume(tmp_path, capsys):
    env = NanAtStep100(BANDIT)
    with pytest.warns(UserWarning, match="dropped.*'right' is nan at step 100"):
        train_small_run(tmp_path, env, copies=1, callback=lambda _: True)
    run = resume_small_run(tmp_path, env, progress=True)
    assert (run.dropped_episodes, run.steps, env.steps) == (1, STEPS, STEPS)
    assert run.state.transition_count == STEPS - 1
    assert "non-finite reward or observation: 1." in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:An episode was dropped")
def test_a_run_with_only_dropped_episodes_fails():
    with pytest.raises(SteelyardError, match=r"No valid episode.*step 100") as raised:
        train_small_run(env=NanAtStep100(JaxBandit(time_limit=10**6)), copies=1)
    assert raised.value.policy.objectives == ("left", "right")
