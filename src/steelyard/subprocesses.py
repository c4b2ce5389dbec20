"""Python subprocesses that exchange pickled messages with their parent.

`multiprocessing` is unsuitable: it either forks, which is unsafe once JAX has started its threads,
or runs the user's main script again.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

# The pipes are moved off stdin and stdout before any import, so that neither user code nor its
# child processes can consume a request or corrupt a reply.
_BOOTSTRAP = """
import os, pickle, sys
reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
try:
    sys.path[:] = pickle.load(reader)
except EOFError:
    sys.exit()
from steelyard.subprocesses import run_entry_point
run_entry_point(sys.argv[1], reader, writer)
"""
_PARENT_POLL_SECONDS = 0.5
_ORPHAN_GRACE_SECONDS = 1


class ConnectionClosedError(Exception):
    """The other process has closed its pipe or exited."""


class Connection:
    """One end of a pair of pipes."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer

    def send(self, message: Any) -> None:
        """Ignores a broken pipe (EPIPE, or EINVAL on Windows), which the next `receive` reports."""
        payload = cloudpickle.dumps(message)
        with contextlib.suppress(OSError):
            self._writer.write(payload)
            self._writer.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self._reader)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise ConnectionClosedError from error

    def close_writer(self) -> None:
        """Makes `receive` raise `ConnectionClosedError` in the other process."""
        with contextlib.suppress(OSError):
            self._writer.close()

    def close_pipes(self) -> None:
        self._reader.close()
        self.close_writer()


class Subprocess(Connection):
    """Starts a process that calls `entry_point` ("module:function") with its `Connection`.

    The process inherits `sys.path`. `variables` override the inherited environment variables.
    """

    def __init__(
        self,
        entry_point: str,
        variables: Mapping[str, str] | None = None,
        working_directory: Path | None = None,
    ) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, entry_point],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=working_directory if working_directory and working_directory.is_dir() else None,
            # Processes may use the same GPU, so JAX must not preallocate most of its memory.
            env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, **(variables or {})},
            # In a new process group, so that Ctrl-C reaches only the parent, which stops it.
            start_new_session=os.name == "posix",
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self.process.stdin is not None and self.process.stdout is not None
        super().__init__(self.process.stdout, self.process.stdin)
        self.send(sys.path)

    def wait_or_kill(self, deadline: float) -> None:
        """Kills the process unless it exits by `deadline`, a value of `time.monotonic`."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, deadline - time.monotonic()))
        self.process.kill()
        self.process.wait()


def run_entry_point(entry_point: str, reader: IO[bytes], writer: IO[bytes]) -> None:
    """The main function of a `Subprocess`."""
    connection = Connection(reader, writer)
    try:
        with contextlib.suppress(ConnectionClosedError):
            pkgutil.resolve_name(entry_point)(connection)
    finally:
        connection.close_writer()


def exit_with_parent(parent_pid: int) -> None:
    """Starts a thread that ends this process after `parent_pid`, even if the main thread blocks."""

    def wait_and_exit() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_SECONDS)
        time.sleep(_ORPHAN_GRACE_SECONDS)  # An idle main thread sees EOF and cleans up first.
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def make_portable_error(error: Exception) -> Exception:
    """A version of `error` that the parent can unpickle, with the traceback as a note."""
    note = "In a worker process:\n" + "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(note)
    return error
