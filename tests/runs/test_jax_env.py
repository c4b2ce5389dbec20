"""A user's `JaxEnv`, through each command that takes `env`."""

import numpy as np
import pytest

import steelyard
from steelyard.envs.adapter import GymnasiumAdapter
from tests.envs import jax_fakes
from tests.envs.jax_fakes import Depot, Market
from tests.envs.suites.test_brax_env import Slider, get_positions
from tests.runs.small_runs import assert_same_run, make_snapshot_callback, raise_error

pytestmark = pytest.mark.slow

SETTINGS = {
    "agent": steelyard.PPO(hidden=(16,), learning_rate=0.01),
    "steps": 20_000,
    "copies": 8,
    "progress": False,
    "report": False,
}


@pytest.fixture
def forbid_python_steps(monkeypatch):
    error = AssertionError("The environment was stepped outside a compiled loop.")
    monkeypatch.setattr(GymnasiumAdapter, "step", lambda *_: raise_error(error))


def test_training_finds_the_optimum_and_evaluation_sees_a_modification(forbid_python_steps):
    env = Market()
    run = steelyard.train(env, baselines={"always": lambda observation: 1}, **SETTINGS)
    assert run.baselines["always"].totals.tolist() == [3, 7]
    assert run.front.pick(maximize="units", at_most={"cost": 3.5}).totals.tolist() == [2, 3]

    env.prices *= 10
    front = steelyard.evaluate(run.policy, env, weights=[[1, 0]], baselines=False)
    assert front.totals.tolist() == [[3, 70]]


def test_composite_spaces_train_resume_and_act(tmp_path, forbid_python_steps):
    first, second = tmp_path / "first", tmp_path / "second"
    callback = make_snapshot_callback(1, first, second)
    baseline = {"flow": 1, "route": (2, [0, 1])}
    run = steelyard.train(
        Depot(), out=first, callback=callback, baselines={"rule": lambda _: baseline}, **SETTINGS
    )
    assert run.baselines["rule"].totals.tolist() == [4, 6]
    action = run.policy.act({"step": 0, "noise": 0.0}, [0.8, 0.2])
    assert action["flow"] > 1.8
    assert (action["route"][0], action["route"][1].tolist()) == (2, [0, 0])

    steelyard.resume(second, env=Depot, progress=False, evaluate=False, report=False)
    assert_same_run(first, second)


@pytest.mark.parametrize("env", [Depot(), f"{jax_fakes.__file__}:Market"])
def test_check_reports_a_compiled_and_repeatable_environment(env):
    report = steelyard.check(env)
    assert (report.is_compiled, report.is_replicable) == (True, True)
    assert report.seeding == "repeatable"


def test_compare_accepts_an_adapted_instance(tmp_path):
    env = steelyard.from_brax(Slider(), reward_fn=get_positions, time_limit=2)
    options = {"steps": 2_000, "copies": 8, "curve_points": 0, "jobs": 1}
    steelyard.compare(env, SETTINGS["agent"], seeds=1, out=tmp_path, **options)
    (path,) = tmp_path.rglob("run.json")
    totals = steelyard.load_run(path.parent).front.totals
    assert np.abs(totals).max() <= 3 and totals[:, 1].max() > 0
