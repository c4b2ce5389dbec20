"""An in-process Dask cluster on loopback, with tasks that do not train."""

from pathlib import Path

import dask
import distributed
import pytest

from steelyard import SteelyardError
from steelyard.experiments.jobs import cluster
from steelyard.experiments.jobs.job import RESULT_FILENAME, Job

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def local_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "serialize_job", lambda job: job.name)
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 2)
    scheduler = {"cls": distributed.Scheduler, "options": {"port": 0, **LOOPBACK}}
    options = {"nthreads": 2, "local_directory": str(tmp_path), **LOOPBACK}
    workers = {"only": {"cls": distributed.Worker, "options": options}}
    # Closing a cluster whose scheduler has stopped waits for this timeout.
    timeout = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with timeout, distributed.SpecCluster(workers, scheduler) as spec_cluster:
        yield spec_cluster


def make_jobs(directory, *names):
    return {directory / name: Job(name, "unused") for name in names}


def test_completed_results_survive_a_scheduler_shutdown(local_cluster, tmp_path, monkeypatch):
    def run_task(name, attachments):
        import time

        while name == "slow" and distributed.get_worker().status.name == "running":
            time.sleep(0.02)
        time.sleep(0.3 * (name == "slow"))
        return None, {RESULT_FILENAME: b"stored"}

    monkeypatch.setattr(cluster, "_run_task", run_task)
    jobs = make_jobs(tmp_path, "fast", "slow")
    completions = cluster.run_on_cluster(jobs, local_cluster.scheduler_address)
    assert next(completions) == (tmp_path / "fast", None)
    local_cluster.sync(local_cluster.scheduler.close)
    [(directory, error)] = completions
    assert directory.name == "slow" and "scheduler stopped" in error
    assert (tmp_path / "fast" / RESULT_FILENAME).read_bytes() == b"stored"


def test_a_job_is_resubmitted_until_max_worker_losses(local_cluster, tmp_path, monkeypatch):
    def run_task(name, attachments):
        with (log := tmp_path / f"{name}.log").open("a") as file:
            file.write(".")
        if name == "fatal" or len(log.read_text()) < 3:
            raise distributed.KilledWorker(name, None, 3)  # Dask's report of four lost workers.
        return None, {}

    monkeypatch.setattr(cluster, "_run_task", run_task)
    monkeypatch.setattr(distributed.KilledWorker, "__str__", lambda self: "lost")
    jobs = make_jobs(tmp_path, "preempted", "fatal")
    errors = dict(cluster.run_on_cluster(jobs, local_cluster.scheduler_address))
    assert errors[tmp_path / "preempted"] is None
    assert errors[tmp_path / "fatal"].startswith("12 Dask workers were lost")
    assert (tmp_path / "fatal.log").read_text() == "..."


def test_credentials_in_the_scheduler_address_are_redacted(monkeypatch):
    class UnreachableClient:
        def __init__(self, address, **options):
            raise OSError(f"Timed out trying to connect to {address}")

    monkeypatch.setattr(distributed, "Client", UnreachableClient)
    with pytest.raises(SteelyardError, match="Cannot reach") as exc_info:
        next(cluster.run_on_cluster(make_jobs(Path(), "a"), "tls://me:dummy-secret@127.0.0.1:1"))
    assert "dummy-secret" not in str(exc_info.value)
