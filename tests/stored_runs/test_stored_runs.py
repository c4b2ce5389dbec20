"""Files that released versions wrote must open, act as they did, and train further."""

import json
import shutil

import numpy as np
import pytest

import steelyard
from steelyard.storage.run_directory import RunDirectory
from steelyard.storage.serialization import load_safetensors
from tests.stored_runs.environments import ImageEnv
from tests.stored_runs.make import (
    COMPARISON_SETTINGS,
    FIXTURE_DIRECTORY,
    LEARNER_FILE,
    SEA,
    compute_actions,
)

RUN_NAMES = sorted(path.name for path in FIXTURE_DIRECTORY.glob("format-*"))
MAIN_RUN_NAMES = ("format-1-cn", "format-1-cac", "format-1-rc-adp")


def read_expected(directory):
    return json.loads((directory / "expected.json").read_text())


def assert_same_actions(policy, directory):
    expected = read_expected(directory)
    actual = compute_actions(policy, expected["observations"], expected["weights"])
    np.testing.assert_allclose(actual, expected["actions"], atol=1e-3)


def get_env(directory):
    return None if "id" in RunDirectory(directory).load_settings()["env_factory"] else ImageEnv


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in MAIN_RUN_NAMES else pytest.mark.slow) for n in RUN_NAMES],
)
def test_a_stored_run_trains_further(name, tmp_path):
    directory = FIXTURE_DIRECTORY / name
    stored, env = RunDirectory(directory), get_env(directory)
    steps = stored.load_settings()["steps"] + 100
    copy = shutil.copytree(directory, tmp_path / "run")
    run = steelyard.resume(copy, steps, env, evaluate=False, progress=False)
    assert run.steps == steps
    logged = stored.load_episodes().returns
    assert len(logged) > 0
    np.testing.assert_array_equal(run.episodes.returns[: len(logged)], logged)
    # Every stored array is used, under the name that is written today.
    assert (
        stored.load_checkpoint().arrays.keys() == RunDirectory(copy).load_checkpoint().arrays.keys()
    )
    before, after = stored.load_policy().arrays, RunDirectory(copy).load_policy().arrays
    assert any(not np.array_equal(before[name], after[name]) for name in before.keys() & after)


@pytest.mark.parametrize("name", RUN_NAMES)
def test_a_stored_run_acts_as_it_did_and_its_checkpoint_is_restored(name, tmp_path):
    directory = FIXTURE_DIRECTORY / name
    assert_same_actions(steelyard.load(directory), directory)
    copy = shutil.copytree(directory, tmp_path / "run")
    run = steelyard.resume(copy, env=get_env(directory), evaluate=False, progress=False)
    if "calibrated" not in name:  # A checkpoint has no calibration table.
        assert_same_actions(run.policy, directory)


def test_a_resume_keeps_a_stored_calibration_table_and_measures_totals(tmp_path):
    directory = FIXTURE_DIRECTORY / "format-1-cn-calibrated-diverse"
    copy = shutil.copytree(directory, tmp_path / "run")
    run = steelyard.resume(copy, progress=False, report=False)
    assert "policy/calibration_table/weights" in RunDirectory(directory).load_policy().arrays
    assert_same_actions(run.policy, directory)
    stored_returns = steelyard.load_run(directory).front.returns
    assert stored_returns.tolist() == read_expected(directory)["front_returns"]
    assert run.front.totals is not None
    assert run.diagnosis.curve is None
    assert run.front.pick().confirmed


def test_a_stored_learner_acts_as_it_did_and_trains_further():
    directory = FIXTURE_DIRECTORY / "learner-format-1"
    learner = steelyard.Learner.load(directory / LEARNER_FILE)
    assert_same_actions(learner.policy, directory)
    assert_same_actions(steelyard.load(directory / LEARNER_FILE), directory)
    before = learner.policy.to_stored()[1]
    for step in range(100):
        learner.observe([0, step % 5], [0, -1], step % 5 == 4, False)
        learner.act([0, step % 5], [1, 1])
    assert learner.steps == read_expected(directory)["steps"] + 100
    after = learner.policy.to_stored()[1]
    assert any(not np.array_equal(before[name], after[name]) for name in before)


def test_array_names_are_pinned():
    """Field names are the storage format: renaming one needs a migration."""
    paths = FIXTURE_DIRECTORY.glob("*format-*/*.safetensors")
    names = {name for path in paths for name in load_safetensors(path)[1]}
    assert sorted(names) == (FIXTURE_DIRECTORY / "array_names.txt").read_text().split()


def test_a_stored_rc_adp_policy_is_exported(tmp_path):
    assert steelyard.export(FIXTURE_DIRECTORY / "format-1-rc-adp", tmp_path / "p.onnx").exists()


def test_options_that_were_coupled_keep_their_effect():
    directory = RunDirectory(FIXTURE_DIRECTORY / "format-1-cn-paper-images")
    options = directory.load_settings()["options"]
    expected = steelyard.CN.paper()
    for name in ("adaptive_loss", "per_episode_epsilon", "cycle_removal", "explore_then_commit"):
        assert options[name] == getattr(expected, name)


def test_a_stored_comparison_is_reused(tmp_path):
    directory = FIXTURE_DIRECTORY / "comparison-format-1"
    copy = shutil.copytree(directory, tmp_path / "comparison")
    comparison = steelyard.compare(**COMPARISON_SETTINGS, out=copy)
    assert comparison.estimate(SEA, "small").value == read_expected(directory)["delivered_utility"]
    [run_directory] = copy.glob("*/*/seed-*")
    assert_same_actions(steelyard.load(run_directory), directory)
