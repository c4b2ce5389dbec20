import pytest

from steelyard.experiments.jobs import sweep
from steelyard.experiments.jobs.execution import execute_job, serialize_job


@pytest.fixture
def in_process_worker(monkeypatch):
    def run_locally(pending, processes, seed_batch_size):
        for directory, job in pending.items():
            yield directory, execute_job(serialize_job(job), directory, {})

    monkeypatch.setattr(sweep, "run_locally", run_locally)
