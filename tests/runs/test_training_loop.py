import numpy as np
import pytest

from steelyard import SteelyardError
from steelyard.storage.run_directory import (
    RunDirectory,
)
from tests.fakes import GymnasiumBandit, assert_same_arrays
from tests.runs.small_runs import BANDIT, STEPS, resume_small_run, train_small_run


def test_callback_receives_every_episode_once_and_can_stop_training():
    calls = []

    def callback(progress):
        calls.append((progress.step, progress.episodes.step, progress.policy))
        return progress.step >= 500

    run = train_small_run(callback=callback)
    steps, episodes, policies = zip(*calls, strict=True)
    assert steps == (252, 500)
    assert run.steps == 500
    np.testing.assert_array_equal(np.concatenate(episodes), run.episodes.step)
    assert (
        policies[0].controller.policy_fn.q_values != policies[1].controller.policy_fn.q_values
    ).any()


def test_callback_error_saves_a_checkpoint(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train_small_run(tmp_path, callback=lambda _: 1 / 0)
    assert RunDirectory(tmp_path).load_policy_metadata().step == 252


class FailingBandit(GymnasiumBandit):
    def __init__(self, valid_step_count, make_invalid_reward):
        super().__init__(BANDIT)
        self.valid_step_count, self.make_invalid_reward = valid_step_count, make_invalid_reward

    def step(self, action):
        observation, reward, *others = super().step(action)
        return (
            observation,
            reward if self.steps <= self.valid_step_count else self.make_invalid_reward(),
            *others,
        )


@pytest.mark.parametrize(
    ("make_invalid_reward", "error"),
    [(lambda: [0, np.nan], SteelyardError), (lambda: 1 / 0, ZeroDivisionError)],
)
def test_an_environment_error_saves_the_completed_steps(tmp_path, make_invalid_reward, error):
    with pytest.raises(error) as raised:
        train_small_run(tmp_path, FailingBandit(600, make_invalid_reward), copies=1)
    run_directory = RunDirectory(tmp_path)
    step = run_directory.load_policy_metadata().step
    assert step == 600 if error is ZeroDivisionError else 600 < step < 610
    assert 597 < run_directory.load_episodes().step[-1] <= 600
    assert_same_arrays(raised.value.policy.to_stored()[1], run_directory.load_policy().arrays)
    assert raised.match(f"step {step} is saved.*steelyard resume")
    with pytest.warns(UserWarning, match="'FailingBandit' and is now 'GymnasiumBandit'"):
        assert resume_small_run(tmp_path, GymnasiumBandit(BANDIT)).steps == STEPS


def test_failure_in_the_first_step_leaves_no_directory(tmp_path):
    with pytest.raises(SteelyardError):
        train_small_run(tmp_path / "run", FailingBandit(0, lambda: 1.0), copies=1, tensorboard=True)
    assert list(tmp_path.iterdir()) == []
