import functools

import gymnasium

from steelyard.experiments import jobs
from steelyard.experiments.jobs.job import Job
from tests.experiments.jobs.test_manifest import SECRET, connect


def test_the_error_of_a_failed_run_contains_no_secret(in_process_worker, tmp_path, capsys):
    gymnasium.register("Remote-v0", connect, kwargs={"misspelled": SECRET})
    try:
        failing = [
            Job("partial", functools.partial(connect, SECRET)),
            Job("id", "Remote-v0"),
            Job("literal", lambda: gymnasium.make("Remote-v0", token="dummy-token-1234")),
        ]
        results = jobs.run_jobs(failing, tmp_path)
    finally:
        del gymnasium.registry["Remote-v0"]
    assert "ConnectionError: token '<digest" in results[0].error
    assert "unexpected keyword argument 'misspelled'" in results[1].error
    assert SECRET not in f"{results} {capsys.readouterr()}"
