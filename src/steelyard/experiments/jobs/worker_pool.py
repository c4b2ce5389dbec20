"""Distributes calls over worker processes on this machine."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from typing import Any

from steelyard.experiments.jobs.worker import Worker, WorkerDiedError


class WorkerPool:
    """Where the platform supports CPU affinity, the cores are partitioned among the workers."""

    def __init__(self, worker_count: int) -> None:
        core_count = os.process_cpu_count() or 1
        core_ids = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self._workers = [
            Worker(core_ids[index % core_count :: worker_count]) for index in range(worker_count)
        ]
        self._idle_workers: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)
        self._executor = ThreadPoolExecutor(worker_count)

    def start_workers(self) -> None:
        """Starts every process now, instead of at its first call."""
        for worker in self._workers:
            worker.start()

    def run_calls[Key](self, calls: Mapping[Key, Callable[[], Any]]) -> Iterator[tuple[Key, Any]]:
        """Yields each key and its result or `WorkerDiedError`, in order of completion."""
        keys = {self._executor.submit(self.run_call, call): key for key, call in calls.items()}
        for future in as_completed(keys):
            yield keys[future], future.result()

    def run_call(self, call: Callable[[], Any]) -> Any:
        """Returns the result of `call`, or a `WorkerDiedError`."""
        worker = self._idle_workers.get()
        try:
            return worker.call(call)
        except WorkerDiedError as error:
            return error
        finally:
            self._idle_workers.put(worker)

    def close(self) -> None:
        """Runs in progress save a checkpoint first."""
        for worker in self._workers:
            worker.stop()
        self._executor.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.wait()
