import os

import numpy as np
import pytest

import steelyard
from steelyard import SteelyardError
from steelyard.envs.factory import EnvRequiredError
from steelyard.runs import checkpointing
from steelyard.storage import serialization
from steelyard.storage.run_directory import (
    CHECKPOINT_FILENAME,
    SCHEDULE_FILENAME,
    SETTINGS_FILENAME,
    NoCheckpointError,
    RunDirectory,
)
from steelyard.training import device_state
from tests.fakes import GymnasiumBandit
from tests.runs.small_runs import (
    BANDIT,
    DEEP_SEA_ID,
    SMALL_CN_ARGUMENTS,
    SMALL_CN_CONFIG,
    STEPS,
    PrintingBandit,
    assert_same_run,
    make_bandit,
    make_snapshot_callback,
    read_directory_contents,
    resume_small_run,
    train_small_run,
)
from tests.stored_runs.make import get_tiny_settings


@pytest.mark.parametrize("agent", ["cn", pytest.param("cac", marks=pytest.mark.slow), "rc-adp"])
def test_killed_run_resumes_to_the_uninterrupted_result(tmp_path, monkeypatch, agent):
    def save_once(self):
        if self._trainer.step == 250:
            self.save()

    monkeypatch.setattr(checkpointing.Checkpointer, "save_if_due", save_once)
    uninterrupted, killed = tmp_path / "uninterrupted", tmp_path / "killed"
    settings = get_tiny_settings(agent) | {"steps": 750}
    if agent == "cn":
        settings = {
            "env": DEEP_SEA_ID,
            "agent": SMALL_CN_CONFIG,
            **SMALL_CN_ARGUMENTS,
            "evaluate": False,
        }
    steelyard.train(
        **settings, out=uninterrupted, callback=make_snapshot_callback(500, uninterrupted, killed)
    )
    assert (
        RunDirectory(killed).load_policy_metadata().step
        == 250
        < RunDirectory(killed).load_episodes().step[-1]
    )
    resume_small_run(killed, env=None)
    assert_same_run(uninterrupted, killed)
    assert RunDirectory(killed).load_metrics()["update_count"].sum() > 0


def test_resuming_a_finished_run_changes_nothing(evaluated_run):
    before = read_directory_contents(evaluated_run.out)
    resumed = resume_small_run(evaluated_run.out, evaluate=True)
    assert read_directory_contents(evaluated_run.out) == before
    assert (resumed.seconds, resumed.evaluation_steps) == (
        evaluated_run.seconds,
        evaluated_run.evaluation_steps,
    )


def test_resuming_a_finished_run_compiles_no_training_step(tmp_path, monkeypatch):
    train_small_run(tmp_path, env=PrintingBandit)
    monkeypatch.delattr(device_state, "_get_cached_call")
    assert resume_small_run(tmp_path, env=PrintingBandit).steps == STEPS


def test_run_without_a_checkpoint_restarts_from_step_zero(tmp_path):
    original, killed = tmp_path / "original", tmp_path / "killed"
    train_small_run(
        original,
        GymnasiumBandit(BANDIT),
        copies=1,
        callback=make_snapshot_callback(500, original, killed),
    )
    with pytest.raises(NoCheckpointError, match="no checkpoint was reached"):
        steelyard.load(killed)
    run = resume_small_run(killed, GymnasiumBandit(BANDIT))
    np.testing.assert_array_equal(run.episodes.length.cumsum(), run.episodes.step)


def test_more_steps_extend_a_run_and_delete_its_front(tmp_path):
    first = train_small_run(tmp_path, evaluate=True, report=False)
    with pytest.raises(SteelyardError, match="give 1100"):
        resume_small_run(tmp_path, steps=100)
    longer = resume_small_run(tmp_path, steps=1.1e3)
    run_directory = RunDirectory(tmp_path)
    assert longer.steps == run_directory.load_settings()["steps"] == 1100
    assert run_directory.load_front() is None
    np.testing.assert_array_equal(longer.episodes.step[: len(first.episodes)], first.episodes.step)
    assert longer.episodes.step[-1] > STEPS


def test_user_code_must_be_passed_again(tmp_path):
    def weights(step):
        return [step, 1]

    train_small_run(tmp_path, weights=weights, callback=lambda _: True)
    with pytest.raises(EnvRequiredError, match="env="):
        resume_small_run(tmp_path, env=None)
    with pytest.raises(SteelyardError, match="weights=function"):
        resume_small_run(tmp_path)
    with pytest.raises(SteelyardError, match="stored schedule"):
        resume_small_run(tmp_path, weights="sparse")
    with pytest.raises(SteelyardError, match="Discrete"):
        resume_small_run(tmp_path, env=DEEP_SEA_ID, weights=weights)
    assert resume_small_run(tmp_path, weights=weights).steps == STEPS


def test_missing_checkpoint_leaves_the_policy_intact(tmp_path):
    train_small_run(tmp_path)
    (tmp_path / CHECKPOINT_FILENAME).unlink()
    before = read_directory_contents(tmp_path)
    with pytest.raises(SteelyardError, match=CHECKPOINT_FILENAME):
        resume_small_run(tmp_path)
    assert read_directory_contents(tmp_path) == before


def test_deleting_a_damaged_log_allows_resuming(tmp_path):
    train_small_run(tmp_path, callback=lambda _: True)
    log = tmp_path / "episodes.csv"
    log.write_bytes(log.read_bytes()[:500])
    with pytest.raises(SteelyardError, match="deleting it"):
        resume_small_run(tmp_path)
    log.unlink()
    resume_small_run(tmp_path)
    assert RunDirectory(tmp_path).load_episodes().step.min() > 252


@pytest.mark.filterwarnings("ignore:The environment differs")
def test_resume_draws_new_seeds_even_after_a_failure_at_its_first_step(tmp_path):
    class FailingReset(GymnasiumBandit):
        def reset(self, *, seed=None, options=None):
            if seed:
                raise RuntimeError(seed)
            return super().reset(seed=seed)

    train_small_run(tmp_path, GymnasiumBandit(BANDIT), copies=1, callback=lambda _: True)
    seeds = set()
    for _ in range(3):
        with pytest.raises(RuntimeError) as raised:
            resume_small_run(tmp_path, FailingReset(BANDIT))
        seeds.add(raised.value.args[0])
    assert len(seeds) == 3
    assert RunDirectory(tmp_path).load_policy_metadata().step == 250


def write_weights(path, row_count):
    rows = (f"{step},{step},1\n" for step in range(row_count))
    path.write_text("step,left,right\n" + "".join(rows))
    return path


def test_relative_paths_survive_an_environment_that_changes_directory(tmp_path, monkeypatch):
    def make_env():
        os.chdir(tmp_path / "model")
        return make_bandit()

    (tmp_path / "model").mkdir()
    write_weights(tmp_path / "weights.csv", 3)
    monkeypatch.chdir(tmp_path)
    directory = RunDirectory("run")
    assert directory.format_command("resume") == "steelyard resume run"
    assert train_small_run("run", make_env, weights="weights.csv").out == tmp_path / "run"
    assert directory.format_command("resume") == f"steelyard resume {tmp_path / 'run'}"
    os.chdir(tmp_path)
    assert resume_small_run("run", make_env, weights="weights.csv").steps == 1000
    assert not list((tmp_path / "model").iterdir())


def test_a_long_weights_table_is_stored_outside_the_settings(tmp_path):
    path = write_weights(tmp_path / "weights.csv", 20_000)
    uninterrupted = train_small_run(tmp_path / "uninterrupted", weights=path).out
    stopped = train_small_run(
        tmp_path / "stopped", weights=path, callback=lambda progress: progress.step >= 500
    ).out
    path.unlink()
    assert (stopped / SETTINGS_FILENAME).stat().st_size < 5000
    assert resume_small_run(stopped).episodes.weights[-1, 0] > 0.99
    assert_same_run(uninterrupted, stopped)

    other_rows = {"steps": np.arange(20_000), "weights": np.full((20_000, 2), 0.5, np.float32)}
    serialization.save_safetensors(stopped / SCHEDULE_FILENAME, {}, other_rows)
    with pytest.raises(SteelyardError, match="do not match the digest"):
        resume_small_run(stopped)
    (stopped / SCHEDULE_FILENAME).unlink()
    assert steelyard.load(stopped).objectives == ("left", "right")
    with pytest.raises(SteelyardError, match=f"has no {SCHEDULE_FILENAME}"):
        resume_small_run(stopped)
    with pytest.raises(SteelyardError, match="stored schedule"):
        resume_small_run(stopped, weights=write_weights(path, 19_999))
    assert resume_small_run(stopped, weights=write_weights(path, 20_000)).steps == 1000
