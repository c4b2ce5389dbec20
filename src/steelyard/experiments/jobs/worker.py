"""A long-lived subprocess that calls functions for its parent, one at a time."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import cloudpickle

from steelyard.subprocesses import Connection, ConnectionClosedError, Subprocess

# The order of XLA's floating-point sums, and so a run's results, depend on the thread count.
_SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


class WorkerDiedError(Exception):
    """The worker's process exited or was stopped before it returned a result."""


class Worker:
    """The process starts at the first call, pinned to `cores`, and restarts after it has died."""

    def __init__(self, cores: Sequence[int] = ()) -> None:
        self._cores = cores
        self._subprocess: Subprocess | None = None
        self._is_stopped = False
        self._lock = threading.Lock()

    def start(self) -> None:
        """Starts the process before the first call, without waiting for its imports."""
        with self._lock:
            self._ensure_subprocess()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Sent as bytes, so that the worker unpickles user code in its main thread.
        request = cloudpickle.dumps((function, arguments))
        with self._lock:
            if self._is_stopped:
                raise WorkerDiedError("The worker process was stopped.")
            subprocess = self._ensure_subprocess()
            subprocess.send(request)
        try:
            return subprocess.receive()
        except ConnectionClosedError:
            raise WorkerDiedError(
                f"The worker process ended with code {subprocess.process.wait()}. "
                "Possible causes are a crash in the environment and insufficient memory."
            ) from None

    def stop(self) -> None:
        """Requests the process to exit. A run in progress saves a checkpoint first."""
        with self._lock:
            self._is_stopped = True
            if self._subprocess:
                self._subprocess.close_writer()

    def wait(self) -> None:
        if self._subprocess:
            self._subprocess.process.wait()
            self._subprocess.close_pipes()

    def _ensure_subprocess(self) -> Subprocess:
        if self._subprocess is None or self._subprocess.process.poll() is not None:
            self._subprocess = self._start_subprocess()
        return self._subprocess

    def _start_subprocess(self) -> Subprocess:
        subprocess = Subprocess(f"{__name__}:serve_calls", _SINGLE_THREAD_VARIABLES)
        if self._cores and hasattr(os, "sched_setaffinity"):
            with suppress(ProcessLookupError):  # `call` reports the exit code.
                os.sched_setaffinity(subprocess.process.pid, self._cores)
        return subprocess


def serve_calls(connection: Connection) -> None:
    """The entry point of the worker process."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive_requests, args=(connection, requests), daemon=True).start()
    while True:
        function, arguments = pickle.loads(requests.get())
        result = function(*arguments)
        sys.stdout.flush()
        connection.send(result)


def _receive_requests(connection: Connection, requests: SimpleQueue[bytes]) -> None:
    """Raises SIGTERM, on which a run saves and exits, when the parent calls `stop` or dies."""
    with suppress(ConnectionClosedError):
        while True:
            requests.put(connection.receive())
    signal.raise_signal(signal.SIGTERM)
