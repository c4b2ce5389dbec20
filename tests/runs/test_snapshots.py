import errno
import functools

import pytest

import steelyard
from steelyard.runs import snapshots
from steelyard.storage.run_directory import RunDirectory
from steelyard.storage.snapshot_files import SnapshotFiles
from tests.runs.small_runs import (
    assert_same_policy,
    raise_error,
    resume_small_run,
    train_small_run,
)

raise_disk_full = functools.partial(raise_error, OSError(errno.ENOSPC, "No space left on device"))
EVALUATED = {"evaluate": True, "report": False}


def test_snapshots_are_taken_at_report_points(uninterrupted_run):
    assert SnapshotFiles(uninterrupted_run.out).list_steps() == [252, 500, 752]


def test_a_run_that_cannot_be_evaluated_takes_no_snapshots(monkeypatch):
    monkeypatch.delattr(snapshots.SnapshotStore, "take_if_due")
    assert train_small_run().steps == 1000


def test_a_large_policy_gets_only_the_middle_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_TOTAL_BYTES", 1)
    train_small_run(tmp_path)
    assert SnapshotFiles(tmp_path).list_steps() == [500]


def test_an_extension_keeps_the_old_last_policy_and_one_snapshot_for_each_interval(tmp_path):
    train_small_run(tmp_path)
    resume_small_run(tmp_path, steps=10**6, callback=lambda _: True)
    assert SnapshotFiles(tmp_path).list_steps() == [1000]


def test_snapshots_of_lost_training_are_replaced(tmp_path):
    train_small_run(tmp_path, callback=lambda _: True)
    SnapshotFiles(tmp_path).save(700, {})
    resume_small_run(tmp_path)
    assert SnapshotFiles(tmp_path).list_steps() == [252, 500, 752]


def test_failed_writes_change_no_result(tmp_path, monkeypatch, evaluated_run):
    monkeypatch.setattr(SnapshotFiles, "save", raise_disk_full)
    with pytest.warns(UserWarning, match="snapshot of step 252 was not saved") as caught:
        run = train_small_run(tmp_path, **EVALUATED)
    assert len(caught) == 1
    assert run.diagnosis.curve.to_json() == evaluated_run.diagnosis.curve.to_json()


def test_snapshots_give_up_their_disk_space_to_the_policy(tmp_path, monkeypatch, uninterrupted_run):
    save_policy = RunDirectory.save_policy

    def save_if_there_is_space(*arguments):
        if SnapshotFiles(tmp_path).list_steps():
            raise_disk_full()
        save_policy(*arguments)

    monkeypatch.setattr(RunDirectory, "save_policy", save_if_there_is_space)
    train_small_run(tmp_path)
    assert_same_policy(steelyard.load(tmp_path), uninterrupted_run.policy)


def test_a_damaged_snapshot_is_omitted(tmp_path):
    train_small_run(tmp_path)
    SnapshotFiles(tmp_path).get_path(500).write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="omits the snapshot of step 500"):
        steps = resume_small_run(tmp_path, **EVALUATED).diagnosis.curve.steps
    assert steps.tolist() == [252, 1000]


def test_a_run_without_snapshots_is_evaluated(tmp_path):
    train_small_run(tmp_path)
    SnapshotFiles(tmp_path).delete_all()
    diagnosis = resume_small_run(tmp_path, **EVALUATED).diagnosis
    assert diagnosis.curve is None
