import errno
import functools

import numpy as np
import pytest

import steelyard
from steelyard import SteelyardError
from steelyard.runs import checkpointing
from steelyard.storage.csv_log import CsvLog
from steelyard.storage.run_directory import RunDirectory
from tests.runs.small_runs import (
    assert_same_policy,
    assert_same_run,
    raise_error,
    resume_small_run,
    train_small_run,
)

raise_disk_full = functools.partial(raise_error, OSError(errno.ENOSPC, "No space left on device"))


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_the_policy_is_saved_when_the_checkpoint_does_not_fit(
    tmp_path, monkeypatch, uninterrupted_run, has_checkpoint
):
    if has_checkpoint:
        train_small_run(tmp_path, callback=lambda _: True)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space") as raised:
        patch.setattr(RunDirectory, "save_checkpoint", raise_disk_full)
        (resume_small_run if has_checkpoint else train_small_run)(tmp_path)
    assert_same_policy(raised.value.policy, uninterrupted_run.policy)
    assert_same_policy(steelyard.load(tmp_path), uninterrupted_run.policy)

    with pytest.raises(SteelyardError, match="already taken 1,000"):
        resume_small_run(tmp_path, steps=600)
    with pytest.warns(UserWarning, match="keeps its policy of step 1,000"):
        stopped = resume_small_run(tmp_path, callback=lambda _: True)
    assert_same_policy(steelyard.load(tmp_path), uninterrupted_run.policy)
    assert len(RunDirectory(tmp_path).load_episodes()) == len(stopped.episodes)
    resume_small_run(tmp_path)
    assert_same_run(uninterrupted_run.out, tmp_path)


def test_training_continues_through_a_temporarily_full_disk(tmp_path, monkeypatch, fake_metrics):
    def write_partially(log):
        with log.path.open("ab") as file:
            file.write(b"17,0.")
        raise_disk_full()

    def free_space(progress):
        if progress.step >= 500:
            patch.undo()

    monkeypatch.setattr(checkpointing, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpointing, "MAX_TIME_FRACTION", np.inf)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="will be retried"):
        patch.setattr(CsvLog, "_write_pending", write_partially)
        train_small_run(tmp_path, callback=free_space)
    assert_same_run(train_small_run(tmp_path / "expected").out, tmp_path)
