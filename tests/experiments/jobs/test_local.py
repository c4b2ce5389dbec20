import os

from steelyard.experiments.jobs import Job, run_jobs


def test_a_worker_crash_fails_only_its_own_job(tmp_path):
    jobs = [Job("crashes", lambda: os._exit(3)), Job("raises", lambda: 1 / 0)]
    crashed, raised = run_jobs(jobs, tmp_path, processes=1)
    assert "code 3" in crashed.error
    assert "ZeroDivisionError" in raised.error
