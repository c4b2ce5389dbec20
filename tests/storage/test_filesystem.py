import errno
import fcntl
import os
import stat
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from steelyard import SteelyardError
from steelyard.objectives import Objective
from steelyard.storage import filesystem
from steelyard.storage.atomic import write_atomically
from steelyard.storage.csv_log import LogPosition
from steelyard.storage.episodes import EpisodeLayout, EpisodeLogFile
from steelyard.storage.run_directory import (
    REPORT_FILENAME,
    CheckpointMetadata,
    RunDirectory,
    RunDirectoryLockedError,
)
from tests.storage.test_run_directory import SETTINGS


def mock_error(code):
    return Mock(side_effect=OSError(code, os.strerror(code)))


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, errno.ENOSYS])
def test_a_run_is_saved_without_fsync_chmod_or_flock(tmp_path, monkeypatch, code):
    for module, name in [(os, "fsync"), (os, "chmod"), (fcntl, "flock")]:
        monkeypatch.setattr(module, name, mock_error(code))
    directory = RunDirectory(tmp_path / "run")
    with directory.create_run(SETTINGS):
        log = directory.get_episode_log_file()
        log.truncate(LogPosition())
        log.flush()
        directory.save_policy(CheckpointMetadata(5), {}, {"array": np.ones(2)})
        with (
            pytest.raises(RunDirectoryLockedError, match=r"delete .*\.lock\.pid"),
            directory.lock_for_writing(),
        ):
            pass
    with directory.lock_for_writing():
        assert directory.load_policy().arrays["array"].tolist() == [1, 1]


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EBADF, errno.EACCES])
def test_a_directory_that_cannot_be_synced_does_not_prevent_saving(tmp_path, monkeypatch, code):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_an_io_error_in_fsync_keeps_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", mock_error(errno.EIO))
    with pytest.raises(SteelyardError, match="Cannot write"):
        write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"old"


@pytest.mark.parametrize("is_supported", [True, False])
def test_macos_uses_full_fsync_or_else_fsync(tmp_path, monkeypatch, is_supported):
    log = EpisodeLogFile(tmp_path / "log", EpisodeLayout((Objective("a"),), has_regret=False))
    log.truncate(LogPosition())
    control, fsync = Mock() if is_supported else mock_error(errno.ENOTSUP), Mock()
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", fsync)
    write_atomically(tmp_path / "file", b"new")  # The file, then its directory.
    log.flush()
    assert [call.args[1] for call in control.call_args_list] == [51] * 3
    assert fsync.call_count == (0 if is_supported else 3)


@pytest.mark.parametrize("method", ["replace", "unlink"])
def test_a_file_in_use_is_retried_until_the_timeout(tmp_path, monkeypatch, method):
    original, delays, release_seconds = getattr(Path, method), [], 0.5

    def fail_while_in_use(*args, **kwargs):
        if sum(delays) < release_seconds:
            raise PermissionError(errno.EACCES, "Access is denied")
        return original(*args, **kwargs)

    monkeypatch.setattr(filesystem.time, "sleep", delays.append)
    monkeypatch.setattr(Path, method, fail_while_in_use)
    directory = RunDirectory(tmp_path)
    (tmp_path / REPORT_FILENAME).touch()
    directory.save_policy(CheckpointMetadata(5), {}, {})
    assert not (tmp_path / REPORT_FILENAME).exists()
    release_seconds = 10
    with pytest.raises(SteelyardError, match="Access is denied"):
        directory.save_policy(CheckpointMetadata(6), {}, {})
    assert directory.load_policy_metadata().step == 5
