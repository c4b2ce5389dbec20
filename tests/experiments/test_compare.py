"""Real worker processes and a real Dask cluster, on one small task so that it compiles once."""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, chdir
from pathlib import Path

import distributed
import numpy as np
import pytest

from steelyard import SteelyardError, load
from steelyard.experiments.compare import compare, compare_file
from steelyard.storage.run_directory import RunDirectory
from tests.runs.small_runs import SMALL_CN_ARGUMENTS, SMALL_CN_CONFIG

SPECIAL_LABEL = "<b>$x$|../\x1b"
SETTINGS = {
    **SMALL_CN_ARGUMENTS,
    "weights": "weights.csv",
    "curve_points": 2,
    "baselines": {"<i>dive": "sea.py:dive"},
}
DIVE_TOTALS = [0.7, -1]
"""The nearest treasure, one step below the start."""
AGENTS = {SPECIAL_LABEL: SMALL_CN_CONFIG, "cac": "cac"}
ENV_SCRIPT = """
import pathlib, signal, gymnasium, steelyard
print("this must not corrupt a reply")

from steelyard.storage import serialization

def save_json_and_stop(path, data, save_json=serialization.save_json):
    # Once, when the first point of a curve is stored, the process receives SIGTERM.
    save_json(path, data)
    if path.name == "curve.json" and pathlib.Path("stop").exists():
        pathlib.Path("stop").unlink()
        signal.raise_signal(signal.SIGTERM)

serialization.save_json = save_json_and_stop

def dive(observation):
    return 1

def make():
    return gymnasium.make("steelyard/DeepSeaTreasure-v0")
"""
COMPARISON_TOML = r"""
envs = ["sea.py:make"]
seeds = 2
steps = 2000
gamma = 0.95
weights = "weights.csv"
curve_points = 2
baselines = { "<i>dive" = "sea.py:dive" }

[agents."<b>$x$|../\u001b"]
agent = "cn"
hidden = [16]
capacity = 400
batch_size = 16
calibrate = false
"""


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    """The user's working directory."""
    directory = tmp_path_factory.mktemp("working_directory")
    (directory / "sea.py").write_text(ENV_SCRIPT)
    (directory / "weights.csv").write_text("step,treasure,time\n0,1,1\n500,3,1\n")
    with chdir(directory):
        yield directory


@pytest.fixture(scope="module")
def interrupted_metadata(working_directory):
    """The metadata of seed 0 at its interruption."""
    (working_directory / "stop").touch()
    with pytest.raises(SteelyardError, match="ended with code"):
        compare(
            "sea.py:make",
            {SPECIAL_LABEL: SMALL_CN_CONFIG},
            1,
            out=working_directory / "local",
            **SETTINGS,
        )
    return RunDirectory(next(working_directory.rglob("seed-0"))).load_policy_metadata()


@pytest.fixture(scope="module")
def local_comparison(working_directory, interrupted_metadata):
    return compare("sea.py:make", AGENTS, 2, out=working_directory / "local", jobs=1, **SETTINGS)


def get_finished_results(comparison):
    return comparison.results["sea.py:make", SPECIAL_LABEL]


def load_policy_arrays(result):
    return load(result.output_directory).to_stored()[1]


def test_a_failed_run_is_reported_without_affecting_the_others(local_comparison):
    assert [failure.job.agent.name for failure in local_comparison.failures] == ["cac", "cac"]
    assert local_comparison.table().count("cac needs continuous actions") == 1
    delivered = [
        RunDirectory(run.output_directory).load_front().delivered_utility
        for run in get_finished_results(local_comparison)
    ]
    estimate = local_comparison.estimate("sea.py:make", SPECIAL_LABEL)
    assert estimate == pytest.approx((np.mean(delivered), min(delivered), max(delivered)))


def test_baselines_and_verdicts_appear_in_the_tables(local_comparison):
    frame = local_comparison.to_pandas()
    finished = frame[frame["error"].isna()]
    assert (len(frame), finished["seed"].tolist()) == (4, [0, 1])
    for run, (_, row) in zip(
        get_finished_results(local_comparison), finished.iterrows(), strict=True
    ):
        directory = RunDirectory(run.output_directory)
        baseline = directory.load_front().baselines["<i>dive"]
        assert baseline.totals.tolist() == pytest.approx(DIVE_TOTALS)
        assert row["gain over <i>dive"] == baseline.utility_gain
        assert row["verdict"] == directory.load_diagnosis().verdict
        assert row["verdict"] in local_comparison.table()
    win_count = finished["outperforms <i>dive"].tolist().count(True)
    assert re.search(rf"\| <i>dive .*\| {win_count} of 2 runs", local_comparison.table())
    assert "<td>&lt;i&gt;dive</td>" in local_comparison.report.read_text(encoding="utf-8")


def test_curve_times_exclude_evaluation(local_comparison):
    for run in get_finished_results(local_comparison):
        assert run.curve[:, 0].tolist() == [1000, 2000]
        assert run.curve[-1, 1] == pytest.approx(run.seconds)
    uninterrupted = get_finished_results(local_comparison)[1]
    assert (
        0
        < uninterrupted.seconds
        < RunDirectory(uninterrupted.output_directory).load_policy_metadata().seconds
    )


def test_labels_are_escaped_and_temporary_files_are_deleted(local_comparison):
    assert "\x1b" not in local_comparison.table()
    page = local_comparison.report.read_text(encoding="utf-8")
    assert "<b>" not in page and "&lt;b&gt;" in page and "data:image/png" in page
    for run in get_finished_results(local_comparison):
        assert run.output_directory.resolve().parents[2] == local_comparison.out
        assert not list(run.output_directory.glob("curve*"))
        assert not {"checkpoint.safetensors", "report.html"} & set(os.listdir(run.output_directory))  # noqa: PTH208


def test_an_equivalent_toml_file_reuses_finished_runs(local_comparison, working_directory, capsys):
    (working_directory / "sweep.toml").write_text(COMPARISON_TOML)
    repeated = compare_file(working_directory / "sweep.toml", out=local_comparison.out)
    assert "0 of 2 runs to do" in capsys.readouterr().err
    assert [run.seconds for run in get_finished_results(repeated)] == [
        run.seconds for run in get_finished_results(local_comparison)
    ]


def test_changed_settings_are_rejected(local_comparison, working_directory):
    with pytest.raises(SteelyardError, match="batch_size was 16 and is now 32"):
        compare(
            "sea.py:make",
            {SPECIAL_LABEL: SMALL_CN_CONFIG.replace(batch_size=32)},
            out=local_comparison.out,
            **SETTINGS,
        )
    source = (working_directory / "sea.py").read_text()
    (working_directory / "sea.py").write_text(source + "DEPTH = 2\n")
    try:
        with pytest.raises(SteelyardError, match="env file was"):
            compare("sea.py:make", AGENTS, 2, out=local_comparison.out, **SETTINGS)
    finally:
        (working_directory / "sea.py").write_text(source)


def test_an_interrupted_run_resumes_from_its_checkpoint(local_comparison, interrupted_metadata):
    # The cluster's test shows that it ends like an uninterrupted run.
    assert get_finished_results(local_comparison)[0].curve[0, :2].tolist() == [
        1000,
        interrupted_metadata.seconds,
    ]


@pytest.fixture
def cluster(working_directory, tmp_path):
    """A scheduler and two worker processes, which start in a directory without the user's files."""
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    flags = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    flags += ["--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}"]
    with ExitStack() as stack:
        spec = {"cls": distributed.Scheduler, "options": {"port": 0, **loopback}}
        scheduler = stack.enter_context(distributed.SpecCluster(scheduler=spec))
        workers = {}
        for name in ("first", "second"):
            command = ["-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
            workers[name] = stack.enter_context(
                subprocess.Popen([sys.executable, *command, f"--name={name}", *flags], cwd=tmp_path)
            )
            stack.callback(workers[name].kill)
        yield scheduler, workers


@pytest.mark.slow
def test_cluster_results_equal_local_results_after_a_worker_is_killed(
    local_comparison, working_directory, cluster, tmp_path
):
    scheduler, workers = cluster
    killed, is_done = [], threading.Event()

    def kill_first_busy_worker():
        while not is_done.is_set() and not any(tmp_path.rglob("sea.py")):
            time.sleep(0.05)
        for worker in list(scheduler.scheduler.workers.values()):
            if not killed and any(Path(worker.local_directory).rglob("sea.py")):
                killed.append(worker.name)
                workers[worker.name].kill()

    threading.Thread(target=kill_first_busy_worker, daemon=True).start()
    address = scheduler.scheduler_address
    try:
        remote = compare(
            "sea.py:make", AGENTS, 2, out=working_directory / "remote", cluster=address, **SETTINGS
        )
    finally:
        is_done.set()
    assert len(killed) == 1
    assert [run.error for run in remote.failures] == [
        run.error for run in local_comparison.failures
    ]
    for remote_run, local_run in zip(
        get_finished_results(remote), get_finished_results(local_comparison), strict=True
    ):
        np.testing.assert_equal(load_policy_arrays(remote_run), load_policy_arrays(local_run))
        np.testing.assert_equal(remote_run.measured, local_run.measured)
        np.testing.assert_equal(remote_run.curve[:, 2], local_run.curve[:, 2])
        np.testing.assert_equal(remote_run.episodes().returns, local_run.episodes().returns)
