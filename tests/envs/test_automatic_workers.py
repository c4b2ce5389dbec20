import importlib
import os
import threading

import numpy as np
import pytest

from steelyard.envs import automatic_workers
from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool

SIMULATOR = """
import gymnasium, numpy as np

LATE_PRICE = 1

class Simulator(gymnasium.Env):
    objectives = ("cost", "wear")
    observation_space = gymnasium.spaces.Box(-9, 9, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, resource=None):
        self.time = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.random(1), {}

    def step(self, action):
        self.time += 1
        price = LATE_PRICE if self.time > 100 else 1
        return self.np_random.random(1), price * action, False, False, {}

class Counting(Simulator):
    step_count = 0

    def step(self, action):
        Counting.step_count += 1
        return super().step(action)

class Unseeded(Simulator):
    def reset(self, *, seed=None, options=None):
        return super().reset()
"""


@pytest.fixture
def simulator(tmp_path, monkeypatch):
    module_name = f"simulator_{tmp_path.name}"
    (tmp_path / f"{module_name}.py").write_text(SIMULATOR)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(automatic_workers, "count_processes", lambda *_: 2)
    return importlib.import_module(module_name)


def run_steps(env, workers):
    """The number of instances in this process, and the results of a reset and two steps."""
    factory = EnvFactory(env)
    actions = np.linspace(-1, 1, 10).reshape(5, 2)
    with EnvPool(factory, factory.infer_spaces(), 5, workers, planned_steps=10**6) as pool:
        results = [
            pool.reset(range(5), range(5))[0],
            *pool.step(range(5), actions, 1)[:2],
            *pool.step([3, 0, 1], actions[:3], 6)[:2],
        ]
        return len(factory.store.instances), results


def test_instances_are_shared_with_a_worker_and_give_the_same_results(simulator):
    local_count, results = run_steps(simulator.Simulator, workers=None)
    assert local_count == 3
    np.testing.assert_equal(results, run_steps(simulator.Simulator, workers=0)[1])


def test_a_modified_module_keeps_all_instances_in_this_process(simulator):
    simulator.LATE_PRICE = 2
    assert run_steps(simulator.Simulator, workers=None)[0] == 5


def test_counters_unseeded_noise_and_unpicklable_factories_stay_in_this_process(simulator):
    lock = threading.Lock()
    for env in (simulator.Counting, simulator.Unseeded, lambda: simulator.Simulator(lock)):
        assert run_steps(env, workers=None)[0] == 5


@pytest.mark.parametrize(
    ("step_seconds", "num_envs", "planned_steps", "expected"),
    [(50e-6, 32, 2e6, 4), (20e-6, 32, 2e6, 2), (10e-6, 32, 2e6, 1), (50e-6, 32, 2e5, 1)],
)
def test_the_process_count_follows_the_simulation_time(
    monkeypatch, step_seconds, num_envs, planned_steps, expected
):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    assert automatic_workers.count_processes(step_seconds, num_envs, planned_steps) == expected
