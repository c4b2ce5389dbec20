import copy
import signal

import jax
import numpy as np
import pytest

import steelyard
from steelyard.errors import SteelyardError
from steelyard.experiments.jobs import Job, local, run_jobs, seed_batches
from steelyard.experiments.jobs.execution import serialize_job
from steelyard.experiments.results import measure_indicators
from steelyard.storage.run_directory import RunDirectory
from steelyard.training import seed_batch
from tests.fakes import FakeAgentConfig, make_gymnasium_factory
from tests.runs.small_runs import BANDIT, make_bandit, register_fake_agent  # noqa: F401

JOB = Job(
    "seed-0",
    make_bandit,
    FakeAgentConfig(on_policy=True, capacity=250),
    steps=1000,
    gamma=0.5,
    copies=4,
    curve_points=2,
    measure=measure_indicators,
)
JOBS = [copy.replace(JOB, name=f"seed-{seed}", seed=seed) for seed in range(2)]


class InProcessPool:
    def __init__(self, worker_count):
        pass

    def start_workers(self):
        pass

    def close(self):
        pass

    def run_call(self, call):
        return call()

    def run_calls(self, calls):
        return ((key, call()) for key, call in calls.items())


@pytest.fixture
def in_process_pool(monkeypatch):
    monkeypatch.setattr(local, "WorkerPool", InProcessPool)


def assert_same_results(results, expected_results, tolerance):
    for result, expected in zip(results, expected_results, strict=True):
        assert result.error is expected.error is None
        np.testing.assert_allclose(result.curve[:, ::2], expected.curve[:, ::2], tolerance)
        for name, value in expected.measured.items():
            np.testing.assert_allclose(result.measured[name], value, tolerance)
        np.testing.assert_allclose(result.episodes().returns, expected.episodes().returns, 0, 1e-4)
        directories = [RunDirectory(item.output_directory) for item in (result, expected)]
        first, second = (
            (
                sorted(path.name for path in directory.path.iterdir()),
                directory.load_diagnosis().verdict,
                directory.load_front().evaluation_steps,
            )
            for directory in directories
        )
        assert first == second
        policies = [directory.load_policy().arrays for directory in directories]
        for name, array in policies[1].items():
            np.testing.assert_allclose(policies[0][name], array, tolerance, tolerance)


def test_batches_hold_the_seeds_of_one_on_policy_configuration():
    jobs = [copy.replace(JOB, name=f"ppo-{seed}", agent="ppo", seed=seed) for seed in range(5)]
    jobs += [copy.replace(job, name=f"cn-{job.seed}", agent="cn") for job in jobs]
    jobs += [copy.replace(jobs[0], name="longer", steps=2000)]
    jobs += [copy.replace(jobs[0], name="other env", env=lambda: None)]

    def plan_names(max_size):
        batches = seed_batches.plan_batches({job.name: job for job in jobs}, max_size)
        return [list(batch) for batch in batches]

    assert plan_names(None) == [[f"ppo-{seed}" for seed in range(5)]]
    assert plan_names(4) == [["ppo-0", "ppo-1", "ppo-2"], ["ppo-3", "ppo-4"]]
    assert plan_names(1) == []


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="It needs separate runs by default.")
def test_a_batch_gives_the_results_of_separate_jobs(in_process_pool, tmp_path, monkeypatch, capsys):
    expected = run_jobs(JOBS, tmp_path / "separate")
    assert "batch of" not in (status := capsys.readouterr().err) and "Trained" not in status

    monkeypatch.setattr(seed_batches, "has_accelerator", lambda: True)
    assert_same_results(run_jobs(JOBS, tmp_path / "together"), expected, 1e-5)
    assert "Trained seed-0 and 1 more as a batch" in capsys.readouterr().err

    run_chunk = seed_batch.SeedBatch._run_chunk

    def fail_after_one_chunk(batch, requests):
        if next(iter(requests.values())).chunk_range.start_step:
            raise MemoryError("secret")
        run_chunk(batch, requests)

    monkeypatch.setattr(seed_batch.SeedBatch, "_run_chunk", fail_after_one_chunk)
    assert_same_results(run_jobs(JOBS, tmp_path / "failed"), expected, 1e-5)
    assert "separate runs. It raised MemoryError.\n" in capsys.readouterr().err

    def interrupt_after_one_chunk(batch, requests):
        run_chunk(batch, requests)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(seed_batch.SeedBatch, "_run_chunk", interrupt_after_one_chunk)
    with pytest.raises(KeyboardInterrupt):
        run_jobs(JOBS, tmp_path / "interrupted")
    for job in JOBS:
        checkpoint = RunDirectory(job.get_directory(tmp_path / "interrupted")).load_checkpoint()
        assert checkpoint.metadata.step == 64
    monkeypatch.setattr(seed_batch.SeedBatch, "_run_chunk", run_chunk)
    assert_same_results(run_jobs(JOBS, tmp_path / "interrupted"), expected, 1e-5)


def test_a_python_environment_is_left_to_separate_jobs(tmp_path):
    payload = serialize_job(copy.replace(JOB, env=make_gymnasium_factory(BANDIT)))
    result = seed_batches.train_batch(payload, {tmp_path / "a": 0, tmp_path / "b": 1}, 1)
    assert result == ({}, None)
    assert not RunDirectory(tmp_path / "a").contains_run


@pytest.mark.parametrize(("size", "cluster"), [(0, None), (513, None), ("2", None), (2, object())])
def test_an_invalid_batch_size_is_rejected(size, cluster, tmp_path):
    with pytest.raises(SteelyardError, match="seed_batch_size"):
        run_jobs(JOBS, tmp_path, cluster, seed_batch_size=size)


@pytest.mark.slow
def test_compare_trains_seeds_of_ppo_in_one_program(tmp_path, capsys):
    agents = {"ppo": steelyard.PPO(hidden=(8,))}
    options = {"seeds": 2, "steps": 1024, "gamma": 0.5, "curve_points": 2, "jobs": 1}
    separate, together = (
        steelyard.compare(BANDIT, agents, out=tmp_path / str(size), seed_batch_size=size, **options)
        for size in (1, 2)
    )
    assert capsys.readouterr().err.count("as a batch") == 1
    assert_same_results(*together.results.values(), *separate.results.values(), 1e-3)
