import dataclasses
import shutil

import pytest

from steelyard.errors import SteelyardError
from steelyard.runs.evaluation import evaluate_run, load_confirmable_front
from steelyard.runs.stored_front import load_usable_front
from steelyard.storage.run_directory import RunDirectory
from tests.runs.small_runs import make_bandit
from tests.stored_runs.make import FIXTURE_DIRECTORY


@pytest.fixture
def run_directory(evaluated_run, tmp_path):
    return RunDirectory(shutil.copytree(evaluated_run.out, tmp_path / "run"))


def test_a_format_1_front_serves_only_discounted_requests():
    run_directory = RunDirectory(FIXTURE_DIRECTORY / "format-1-cn-calibrated-diverse")
    assert load_usable_front(run_directory) is None
    front = load_usable_front(run_directory, discounted=True)
    assert front.pick(at_least={"time": -3}, discounted=True).returns[1] >= -3
    with pytest.raises(SteelyardError, match="totals must be measured"):
        front.pick(at_least={"time": -3})


def test_a_front_without_totals_is_measured_again_and_replaced(run_directory):
    run_directory.save_front(dataclasses.replace(run_directory.load_front(), totals=None))
    assert load_confirmable_front(run_directory, make_bandit, discounted=True).totals is None
    front = load_confirmable_front(run_directory, make_bandit)
    assert front.pick().totals is not None
    assert run_directory.load_front().totals.tolist() == front.totals.tolist()


def test_evaluation_keeps_a_stored_front_and_its_baselines(run_directory):
    (run_directory.path / "front.json").unlink()
    evaluate_run(run_directory, make_bandit, budget=3000, baselines={"rule": lambda _: 0})
    stored = run_directory.load_front()
    assert "rule" in stored.baselines
    assert "rule" not in evaluate_run(run_directory, make_bandit, budget=3000).baselines
    assert run_directory.load_front().to_json() == stored.to_json()
