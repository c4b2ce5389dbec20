"""Runs jobs on Dask distributed. Files are sent as bytes, so no shared file system is needed.

A task runs its job in a subprocess, as local jobs do, so that results are identical and a crash
does not kill the Dask worker. Dask reschedules the task of a lost worker up to its
`allowed-failures` limit; after that the task is resubmitted.
"""

import re
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from steelyard.errors import SteelyardError
from steelyard.experiments.jobs.execution import execute_job, serialize_job
from steelyard.experiments.jobs.job import RESULT_FILENAME, Job
from steelyard.experiments.jobs.redaction import format_digest
from steelyard.experiments.jobs.worker import Worker, WorkerDiedError
from steelyard.experiments.learning_curve import delete_curve_files
from steelyard.storage import run_directory
from steelyard.storage.atomic import write_atomically
from steelyard.storage.errors import translate_write_errors
from steelyard.storage.run_directory import RunDirectory

try:
    import distributed
except ModuleNotFoundError:
    raise SteelyardError('A cluster needs Dask: pip install "steelyard[cluster]"') from None

# An allowlist: any other name that a worker sends is ignored. The result must be written last.
_OUTPUT_FILENAMES = (
    run_directory.SETTINGS_FILENAME,
    run_directory.EPISODES_FILENAME,
    run_directory.METRICS_FILENAME,
    run_directory.POLICY_FILENAME,
    run_directory.FRONT_FILENAME,
    run_directory.FRONT_TABLE_FILENAME,
    run_directory.SCHEDULE_FILENAME,
    RESULT_FILENAME,
)
_CONNECT_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.05
MAX_WORKER_LOSSES = 12
"""Per job. Without a limit, a job that kills its worker would be resubmitted indefinitely."""
_SCHEDULER_LOST_MESSAGE = (
    "The Dask scheduler stopped, or its connection was lost, before this run returned. "
    "Start the scheduler and run the command again: finished runs are kept."
)
_idle_workers: list[Worker] = []

Attachments = dict[str, tuple[str, bytes]]
"""The name and content of each input file, by field name."""


def run_on_cluster(jobs: Mapping[Path, Job], cluster: Any) -> Generator[tuple[Path, str | None]]:
    """Yields each job's directory and its error message or None, in order of completion."""
    tasks = {
        directory: (serialize_job(job), _read_attachments(job)) for directory, job in jobs.items()
    }
    with _connect_client(cluster) as client:
        with closing(_run_tasks(client, tasks)) as completions:
            for directory, error in completions:
                del tasks[directory]
                yield directory, error
        for directory in tasks:
            yield directory, _SCHEDULER_LOST_MESSAGE
        if not tasks and client.status == "running":
            with suppress(OSError, CancelledError):
                client.run(_stop_idle_workers, on_error="ignore")


def _run_tasks(
    client: Any, tasks: Mapping[Path, tuple[bytes, Attachments]]
) -> Generator[tuple[Path, str | None]]:
    """Yields each task as it completes, and returns early if the scheduler is lost."""
    unsubmitted, loss_counts = list(tasks), Counter[Path]()
    # The only references to the futures, so that workers can free each result once it is stored.
    directories: dict[Any, Path] = {}
    completed = distributed.as_completed(loop=client.loop)
    try:
        while (unsubmitted or directories) and client.status == "running":
            try:
                for directory in unsubmitted:
                    future = client.submit(_run_task, *tasks[directory], pure=False)
                    directories[future] = directory
                    completed.add(future)
            except Exception:
                if client.status == "running":
                    raise
                return
            unsubmitted.clear()
            # A blocking wait would hang if the client's event loop stopped with the scheduler.
            if not completed.has_ready():
                time.sleep(_POLL_INTERVAL_SECONDS)
                continue
            directory = directories.pop(future := next(completed))
            try:
                error, contents = future.result()
            except distributed.KilledWorker as killed_worker:
                loss_counts[directory] += killed_worker.allowed_failures + 1
                if loss_counts[directory] < MAX_WORKER_LOSSES:
                    unsubmitted.append(directory)
                    continue
                error = (
                    f"{loss_counts[directory]} Dask workers were lost during this run, so it may "
                    "be the cause. Check the workers' logs, and their memory and time limits."
                )
            except Exception as exception:
                reason = getattr(exception, "reason", None)
                if client.status != "running" or reason == "scheduler-connection-lost":
                    return
                error = f"The cluster could not run the job: {exception!r}"
            if error is None:
                _write_output_files(contents, RunDirectory(directory))
            yield directory, error
    finally:
        for future in directories:
            future.release()


@contextmanager
def _connect_client(cluster: Any) -> Iterator[Any]:
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    try:
        client = distributed.Client(cluster, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        # A URL's user name, password and query may be credentials, and Dask's message quotes them.
        if isinstance(cluster, str) and not re.search("[@?#]", cluster):
            details = f"{cluster!r}: {error}"
        else:
            details = f"the given address, {format_digest(str(cluster))} ({type(error).__name__})"
        raise SteelyardError(
            f"Cannot reach a Dask scheduler at {details}. "
            "Give the address that `dask scheduler` printed, such as tcp://127.0.0.1:8786."
        ) from None
    try:
        yield client
    finally:
        with suppress(OSError, CancelledError):
            client.close(timeout=_CONNECT_TIMEOUT_SECONDS)


def _read_attachments(job: Job) -> Attachments:
    return {key: (path.name, path.read_bytes()) for key, path in job.find_input_files().items()}


def _write_output_files(contents: Mapping[str, bytes], directory: RunDirectory) -> None:
    """Replaces any files of an interrupted run."""
    with translate_write_errors(directory.path):
        directory.path.mkdir(parents=True, exist_ok=True)
        with directory.lock_for_writing():
            for name in (*_OUTPUT_FILENAMES, run_directory.CHECKPOINT_FILENAME):
                (directory.path / name).unlink(missing_ok=True)
            delete_curve_files(directory.path)
            for name in filter(contents.__contains__, _OUTPUT_FILENAMES):
                write_atomically(directory.path / name, contents[name])


def _run_task(payload: bytes, attachments: Attachments) -> tuple[str | None, dict[str, bytes]]:
    scratch_directory = Path(tempfile.mkdtemp(dir=distributed.get_worker().local_directory))
    directory = scratch_directory / "run"
    # In one directory, so that the files can import each other, unless their names collide.
    contents_by_name = dict(attachments.values())
    input_files = {
        key: scratch_directory / ("" if contents_by_name[name] == content else key) / name
        for key, (name, content) in attachments.items()
    }
    try:
        worker = _idle_workers.pop()
    except IndexError:
        worker = Worker()
    try:
        for key, (_, content) in attachments.items():
            input_files[key].parent.mkdir(exist_ok=True)
            input_files[key].write_bytes(content)
        error = worker.call(execute_job, payload, directory, input_files)
        paths = [] if error else [directory / name for name in _OUTPUT_FILENAMES]
        return error, {path.name: path.read_bytes() for path in paths if path.exists()}
    except WorkerDiedError as exception:
        return str(exception), {}
    finally:
        _idle_workers.append(worker)
        shutil.rmtree(scratch_directory, ignore_errors=True)


def _stop_idle_workers() -> None:
    while _idle_workers:
        worker = _idle_workers.pop()
        worker.stop()
        worker.wait()
