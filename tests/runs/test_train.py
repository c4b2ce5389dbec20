import csv
import io

import numpy as np
import pytest

import steelyard
from steelyard import SteelyardError
from steelyard.storage.run_directory import (
    RunDirectory,
)
from tests.fakes import REWARDS, GymnasiumBandit, assert_same_arrays
from tests.runs.small_runs import (
    BANDIT,
    SPECIAL_OBJECTIVE_NAMES,
    STEPS,
    make_bandit,
    read_directory_contents,
    train_small_run,
)


def test_run_directory_matches_the_returned_run(evaluated_run):
    run_directory = RunDirectory(evaluated_run.out)
    assert read_directory_contents(evaluated_run.out).keys() - {"metrics.csv"} == {
        "run.json",
        "policy.safetensors",
        "checkpoint.safetensors",
        "episodes.csv",
        "front.json",
        "front.csv",
        "front.png",
        "report.html",
        *(f"snapshots/step-{step}.safetensors" for step in (252, 500, 752)),
    }
    assert evaluated_run.steps == run_directory.load_settings()["steps"] == STEPS
    assert evaluated_run.evaluation_steps == evaluated_run.front.evaluation_steps > 0
    assert run_directory.load_front().to_json() == evaluated_run.front.to_json()
    np.testing.assert_array_equal(
        run_directory.load_episodes().returns, evaluated_run.episodes.returns
    )
    assert_same_arrays(
        steelyard.load(evaluated_run.out).to_stored()[1], evaluated_run.policy.to_stored()[1]
    )


@pytest.mark.parametrize("name", ["episodes.csv", "front.csv"])
def test_objective_names_are_escaped_in_csv_headers(evaluated_run, name):
    header = next(csv.reader(io.StringIO((evaluated_run.out / name).read_text("utf-8-sig"))))
    assert {f"weight {name}" for name in SPECIAL_OBJECTIVE_NAMES} < set(header)


def test_existing_run_is_not_overwritten(evaluated_run):
    before = read_directory_contents(evaluated_run.out)
    with pytest.raises(SteelyardError, match="steelyard resume"):
        train_small_run(evaluated_run.out)
    assert read_directory_contents(evaluated_run.out) == before


def test_without_out_nothing_is_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run = train_small_run(progress=True)
    printed = capsys.readouterr()
    assert (run.front, run.evaluation_steps, run.out) == (None, 0, None)
    assert list(tmp_path.iterdir()) == []
    assert printed.out == ""
    assert "step 1,000/1,000" in printed.err
    assert "\x1b" not in printed.err


class BanditWithReferenceFront(GymnasiumBandit):
    def pareto_front(self, gamma):
        return REWARDS * (1 + gamma + gamma**2)


def test_instance_is_one_env_and_its_reference_front_gives_regret(tmp_path):
    env = BanditWithReferenceFront(BANDIT)
    train_small_run(tmp_path, env, copies=None, weights=[1, 0])
    run_directory = RunDirectory(tmp_path)
    log = run_directory.load_episodes()
    assert (run_directory.load_settings()["num_envs"], env.steps) == (1, STEPS)
    np.testing.assert_allclose(log.regret, 1.75 - log.returns[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"steps": 0}, "steps=0"),
        ({"steps": 2.5}, "steps=2.5"),
        ({"steps": True}, "steps=True"),
        ({"steps": 10**12}, "steps="),
        ({"gamma": 1.01}, "gamma=1.01"),
        ({"gamma": np.nan}, "gamma=nan"),
        ({"seed": -1}, "seed=-1"),
        ({"workers": -1}, "workers=-1"),
        ({"callback": 3}, "callback"),
        ({"step": 5}, "Did you mean 'steps'"),
        ({"agent": "cn", "bach_size": 5}, "Did you mean 'batch_size'"),
        ({"agent": "cnn"}, "Did you mean 'cn'"),
        ({"memory": True}, "no memory option"),
        ({"weights": [1, 2, 3]}, "left"),
        ({"env": GymnasiumBandit(BANDIT)}, "never cloned"),
    ],
)
def test_invalid_arguments_are_named_and_leave_no_directory(tmp_path, overrides, message):
    with pytest.raises(SteelyardError, match=message):
        train_small_run(tmp_path / "run", **{"env": make_bandit} | overrides)
    assert list(tmp_path.iterdir()) == []
