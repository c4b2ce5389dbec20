"""The environment pool's overhead per step, in process and with worker processes.

python benchmarks/pool.py [SECONDS_PER_CELL]
"""

import functools
import os
import sys
import time

import gymnasium
import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool

NUM_ENVS = 16


class BusyWaitEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (8,))
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, seconds):
        self.seconds = seconds
        self.observation, self.reward = np.zeros(8, np.float32), np.zeros(3)

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        end = time.perf_counter() + self.seconds
        while time.perf_counter() < end:
            pass
        return self.observation, self.reward, False, False, {}


def measure_step_microseconds(step_seconds, workers, duration):
    factory = EnvFactory(functools.partial(BusyWaitEnv, step_seconds))
    indices, actions = np.arange(NUM_ENVS), np.zeros(NUM_ENVS, np.int32)
    with EnvPool(factory, factory.infer_spaces(), NUM_ENVS, workers) as pool:
        pool.reset(indices, indices)
        steps, start_time = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start_time) < duration:
            pool.step(indices, actions, steps)
            steps += NUM_ENVS
    return 1e6 * elapsed / steps


if __name__ == "__main__":
    duration, core_count = float(sys.argv[1]) if sys.argv[1:] else 1.0, os.process_cpu_count() or 1
    print(f"| Environment step (µs) | Through the pool (µs) | With {core_count} workers (µs) |")
    print("|---:|---:|---:|")
    for cost in (0, 50, 500, 5000):
        in_process, with_workers = (
            measure_step_microseconds(cost / 1e6, n, duration) for n in (0, core_count)
        )
        print(f"| {cost} | {in_process:.1f} | {with_workers:.1f} |")
