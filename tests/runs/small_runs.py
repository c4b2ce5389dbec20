"""Cheap runs: the fake agent on a bandit, and real agents at small sizes."""

import shutil

import numpy as np
import pytest

import steelyard
from steelyard.agents import registry
from steelyard.storage.run_directory import RunDirectory
from tests.fakes import (
    FakeAgentConfig,
    GymnasiumBandit,
    JaxBandit,
    assert_same_arrays,
    make_jax_factory,
)

SPECIAL_OBJECTIVE_NAMES = ["=1+1", "[red]<b>CO₂, kg</b>"]
BANDIT = JaxBandit(noise=0.1, termination_probability=0.2)
STEPS = 1000
make_bandit = make_jax_factory(BANDIT)

# Tests that train a real Q-learner use exactly these, so that one cached compile serves them all.
DEEP_SEA_ID = "steelyard/DeepSeaTreasure-v0"
SMALL_CN_CONFIG = steelyard.CN(hidden=(16,), capacity=400, batch_size=16, calibrate=False)
SMALL_CN_ARGUMENTS = {"steps": 2000, "gamma": 0.95}


class PrintingBandit(GymnasiumBandit):
    def __init__(self):
        print("hello from the environment")
        super().__init__(BANDIT)


@pytest.fixture(autouse=True)
def register_fake_agent(monkeypatch):
    get_config_class = registry.get_config_class
    monkeypatch.setattr(
        registry,
        "get_config_class",
        lambda name: FakeAgentConfig if name == FakeAgentConfig.name else get_config_class(name),
    )


def train_small_run(out=None, env=make_bandit, **overrides):
    """Uses the same sizes in every test, so that the training loop is compiled only once."""
    settings = {"agent": FakeAgentConfig(), "steps": STEPS, "gamma": 0.5, "copies": 4}
    flags = {"progress": False, "evaluate": False}
    return steelyard.train(env, out=out, **settings | flags | overrides)


def resume_small_run(out, env=make_bandit, **overrides):
    return steelyard.resume(out, env=env, **{"progress": False, "evaluate": False} | overrides)


def make_snapshot_callback(step, source, target):
    """A callback that copies `source` to `target` at `step`, to simulate a SIGKILL there."""

    def callback(progress):
        if progress.step >= step and not target.exists():
            shutil.copytree(source, target)

    return callback


def assert_same_run(first, second):
    first, second = RunDirectory(first), RunDirectory(second)
    assert_same_arrays(first.load_checkpoint().arrays, second.load_checkpoint().arrays)
    assert_same_arrays(first.load_policy().arrays, second.load_policy().arrays)
    logs = [
        vars(run_directory.load_episodes()) | {"seconds": 0} for run_directory in (first, second)
    ]
    assert_same_arrays(*logs)
    expected, actual = first.load_metrics(), second.load_metrics()
    assert list(actual) == list(expected)
    for name in expected:  # The rounding of a mean depends on chunk boundaries.
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-4, atol=1e-6)


def assert_same_policy(first, second):
    assert_same_arrays(first.to_stored()[1], second.to_stored()[1])


def raise_error(error, *_, **__):
    raise error


def read_directory_contents(run_directory):
    return {
        str(path.relative_to(run_directory)): path.read_bytes()
        for path in run_directory.rglob("*")
        if path.is_file() and path.name != ".lock"
    }
