"""File-system operations whose support differs between platforms and network shares."""

import errno
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import filelock

from steelyard.errors import SteelyardError

if sys.platform != "win32":
    import fcntl

SOFT_LOCK_SUFFIX = ".pid"
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY}
_STORAGE_FAILURES = {errno.EIO, errno.ENOSPC, errno.EDQUOT}
_RETRY_DELAYS_SECONDS = tuple(0.01 * 2**attempt for attempt in range(9))


def make_absolute(path: str | os.PathLike[str]) -> Path:
    """Call before creating an environment, which may change the working directory."""
    try:
        return Path(path).expanduser().absolute()
    except (OSError, RuntimeError) as error:
        raise SteelyardError(f"Cannot resolve {path}: {error}. Give an absolute path.") from None


def sync_descriptor(descriptor: int) -> None:
    """Flush to permanent storage, as far as the file system supports that."""
    # On macOS, fsync leaves the data in the drive's cache. SMB shares refuse F_FULLFSYNC.
    if sys.platform != "win32" and (command := getattr(fcntl, "F_FULLFSYNC", None)):
        try:
            fcntl.fcntl(descriptor, command)
            return
        except OSError as error:
            if error.errno in _STORAGE_FAILURES:
                raise
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync_directory(directory: Path) -> None:
    """Make renames and deletions survive a power cut, where a directory can be synced."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            sync_descriptor(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows cannot open a directory, and network shares refuse with various codes.
        if error.errno in _STORAGE_FAILURES:
            raise


def replace_file(source: Path, target: Path) -> None:
    _retry_while_in_use(lambda: source.replace(target))


def remove_file(path: Path) -> None:
    _retry_while_in_use(lambda: path.unlink(missing_ok=True))


def _retry_while_in_use(operation: Callable[[], object]) -> None:
    """Windows and SMB shares cannot replace or delete a file while a reader has it open."""
    for delay in _RETRY_DELAYS_SECONDS:
        try:
            operation()
            return
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno != errno.EBUSY:
                raise
        time.sleep(delay)
    operation()


def acquire_lock(path: Path) -> filelock.BaseFileLock:
    """An exclusive lock. Raises `filelock.Timeout` at once if it is already held."""
    lock: filelock.BaseFileLock = filelock.FileLock(path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in {*_UNSUPPORTED, errno.ENOLCK}:
            raise
        # Without flock, a file's existence is the lock, so it cannot be the one flock leaves.
        lock = filelock.SoftFileLock(f"{path}{SOFT_LOCK_SUFFIX}", blocking=False)
        lock.acquire()
    return lock
