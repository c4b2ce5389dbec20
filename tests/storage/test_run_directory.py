import numpy as np
import pytest

from steelyard import SteelyardError
from steelyard.pareto.front import Front
from steelyard.storage.atomic import TEMPORARY_PREFIX
from steelyard.storage.run_directory import (
    FRONT_FILENAME,
    CheckpointMetadata,
    RunDirectory,
    RunDirectoryLockedError,
)

SETTINGS = {
    "agent": "cn",
    "options": {},
    "env": "Tiny-v0",
    "env_factory": {},
    "gamma": 0.9,
    "seed": 0,
    "steps": 10,
    "num_envs": 1,
    "env_digests": {},
    "env_changes": [],
    "has_external_weights": False,
    "objectives": ["a", "b"],
    "spaces": {"objectives": ["a", "b"]},
    "schedule": {},
    "has_regret": False,
    "has_totals": True,
    "versions": {},
}


def test_front_is_loaded_only_for_its_own_policy(tmp_path):
    run_directory, table = RunDirectory(tmp_path), np.eye(2)
    with run_directory.create_run(SETTINGS):
        run_directory.save_policy(CheckpointMetadata(5), {}, {"array": table})
        run_directory.save_front(Front(table, table, ("a", "b"), 0.9, table, [1, 1], [True, True]))
        assert len(run_directory.load_front()) == 2
        stale = (tmp_path / FRONT_FILENAME).read_bytes()
        run_directory.save_policy(CheckpointMetadata(10), {}, {"array": table})
    assert not list(tmp_path.glob("front*"))
    (tmp_path / FRONT_FILENAME).write_bytes(stale)
    assert run_directory.load_front() is None


def test_directory_with_other_files_is_rejected(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    for path, message in [(tmp_path, "other files"), (notes, "Cannot write")]:
        with pytest.raises(SteelyardError, match=message), RunDirectory(path).create_run(SETTINGS):
            pass
    with pytest.raises(SteelyardError, match=r"has no run\.json"):
        RunDirectory(tmp_path).load_settings()
    assert list(tmp_path.iterdir()) == [notes]


def test_locking_removes_temporary_files_and_rejects_a_second_writer(tmp_path):
    temporary_directory = tmp_path / f"{TEMPORARY_PREFIX}1234"
    temporary_directory.mkdir()
    (temporary_directory / "run.json").write_text("{")
    with RunDirectory(tmp_path).create_run(SETTINGS):
        assert not temporary_directory.exists()
        with pytest.raises(RunDirectoryLockedError), RunDirectory(tmp_path).lock_for_writing():
            pass


def test_new_directories_are_numbered(tmp_path):
    names = [RunDirectory.create_numbered(tmp_path, "../my.py:make").path.name for _ in range(2)]
    assert names == ["my-py-make-1", "my-py-make-2"]
