"""A vector environment whose instances are stepped in parallel in worker processes."""

import contextlib
import os
import pickle
import time
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.fingerprint.digest import compute_fingerprint
from steelyard.envs.instances import raise_creation_error
from steelyard.envs.loading import make_portable_spec
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.vector.sync_env import ResetBatch, StepBatch, SyncVectorEnv
from steelyard.errors import SteelyardError
from steelyard.subprocesses import (
    Connection,
    ConnectionClosedError,
    Subprocess,
    exit_with_parent,
    make_portable_error,
)

CLOSE_TIMEOUT_SECONDS = 5
# Even if the user enabled preallocation: a JAX environment must leave GPU memory to the learner.
_WORKER_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


class SubprocessVectorEnv:
    """Has the interface of `SyncVectorEnv`. Process `env_index % process_count` runs an instance.

    With `has_local_envs`, process 0 is this one, which then does not idle during a step.
    """

    def __init__(
        self,
        factory: EnvFactory,
        spaces: Spaces,
        num_envs: int,
        worker_count: int,
        has_local_envs: bool = False,
    ) -> None:
        # Before pickling, because a class that is pickled by value includes its class attributes.
        if not has_local_envs:
            factory.close_for_workers()
        try:
            pickled_factory = cloudpickle.dumps(factory)
        except (pickle.PicklingError, TypeError) as error:
            raise SteelyardError(
                f"Cannot pickle {factory.label} for worker processes: {error}. Create the "
                "environment's resources inside its factory function, or use workers=0."
            ) from error
        pickled_specs = _pickle_registry()
        self.process_count = worker_count + has_local_envs
        self._workers: list[Subprocess] = []
        self._local_env: SyncVectorEnv | None = None
        try:
            self._workers.extend(
                Subprocess(f"{__name__}:serve_envs", _WORKER_VARIABLES, factory.working_directory)
                for _ in range(worker_count)
            )
            for worker_index, worker in enumerate(self._workers, has_local_envs):
                env_indices = range(worker_index, num_envs, self.process_count)
                worker.send((os.getpid(), pickled_specs, pickled_factory, spaces, env_indices))
            if has_local_envs:
                env_indices = range(0, num_envs, self.process_count)
                self._local_env = SyncVectorEnv(factory, spaces, env_indices)
            open_counts, errors = zip(*_gather_replies(self._workers), strict=True)
            for creation_error in filter(None, errors):
                raise_creation_error(factory.label, sum(open_counts), creation_error)
        except BaseException:
            self.close()
            raise
        self._owners = [None] * has_local_envs + self._workers

    def reset(self, *columns: Sequence[Any], preserve_random: bool = False) -> ResetBatch:
        return self._call_workers("reset", columns, preserve_random)

    def step(self, *columns: Sequence[Any], preserve_random: bool = False) -> StepBatch:
        return self._call_workers("step", columns, preserve_random)

    def compute_worker_digest(self) -> str:
        """The fingerprint of the factory, as a worker has loaded it."""
        self._workers[0].send(("compute_digest", ()))
        return _gather_replies(self._workers[:1])[0]

    def _call_workers(
        self, method: str, columns: Sequence[Sequence[Any]], preserve_random: bool
    ) -> tuple[Any, ...]:
        """Scatters the rows of `columns`, of which the first holds the environment indices."""
        # An empty batch goes to one worker, whose reply has the shapes and dtypes.
        rows_by_worker: dict[Any, list[int]] = {} if len(columns[0]) else {self._workers[0]: []}
        for row, env_index in enumerate(columns[0]):
            rows_by_worker.setdefault(self._owners[env_index % self.process_count], []).append(row)
        local_rows = rows_by_worker.pop(None, None)

        def select_arguments(rows: list[int]) -> list[Any]:
            return [*(_select_rows(column, rows) for column in columns), preserve_random]

        for worker, rows in rows_by_worker.items():
            worker.send((method, select_arguments(rows)))
        row_lists, replies = list(rows_by_worker.values()), []
        if local_rows:
            row_lists.insert(0, local_rows)
            try:
                replies.append(getattr(self._local_env, method)(*select_arguments(local_rows)))
            except Exception:
                for worker in rows_by_worker:
                    _receive_reply(worker)
                raise
        order = np.argsort([row for rows in row_lists for row in rows])
        *arrays, process_errors = zip(*replies, *_gather_replies(rows_by_worker), strict=True)
        errors = {
            rows[process_row]: error
            for rows, row_errors in zip(row_lists, process_errors, strict=True)
            for process_row, error in row_errors.items()
        }
        return *(np.concatenate(parts)[order] for parts in arrays), dict(sorted(errors.items()))

    def close(self) -> None:
        if self._local_env:
            self._local_env.close()
        for worker in self._workers:
            worker.close_pipes()
        deadline = time.monotonic() + CLOSE_TIMEOUT_SECONDS
        for worker in self._workers:
            worker.wait_or_kill(deadline)


def _select_rows(column: Any, rows: list[int]) -> Any:
    """One array is pickled much faster than a list of its rows."""
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]


def _gather_replies(workers: Iterable[Subprocess]) -> list[Any]:
    """Reads every reply before raising the first error, so that no reply stays in a pipe."""
    replies = [_receive_reply(worker) for worker in workers]
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def _receive_reply(worker: Subprocess) -> Any:
    try:
        return worker.receive()
    except ConnectionClosedError:
        return SteelyardError(
            f"A worker process died with exit code {worker.process.wait()} while running the "
            "environment. Run with workers=0 to see the cause."
        )


def _pickle_registry() -> dict[str, bytes]:
    """Gymnasium's specs by id, since a worker does not run the script that registered them."""
    pickled_specs = {}
    for env_id, spec in gymnasium.registry.items():
        # An unpicklable spec matters only if it is used, and then the worker reports the error.
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            pickled_specs[env_id] = cloudpickle.dumps(make_portable_spec(spec))
    return pickled_specs


def serve_envs(connection: Connection) -> None:
    """The entry point of a worker process: handles requests until the parent closes the pipes."""
    parent_pid, pickled_specs, pickled_factory, spaces, env_indices = connection.receive()
    exit_with_parent(parent_pid)
    warnings.filterwarnings("ignore", ".*Overriding environment")
    try:
        for env_id, pickled_spec in pickled_specs.items():
            with contextlib.suppress(ImportError):
                gymnasium.registry[env_id] = pickle.loads(pickled_spec)
        factory = pickle.loads(pickled_factory)
    except Exception as error:
        connection.send(make_portable_error(error))
        return
    with contextlib.closing(factory):
        reply: Any = len(env_indices), None
        try:
            vector_env = SyncVectorEnv(factory, spaces, env_indices)
        except Exception as error:
            # The instances stay open until the parent has received every worker's count.
            reply = len(factory.store.instances), make_portable_error(error)
        while True:
            connection.send(reply)
            method, arguments = connection.receive()
            try:
                if method == "compute_digest":
                    reply = compute_fingerprint(factory.target).digest
                else:
                    reply = getattr(vector_env, method)(*arguments)
            except Exception as error:
                reply = make_portable_error(error)
