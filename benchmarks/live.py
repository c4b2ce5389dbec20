"""A Learner on one minecart-v0: its speed, its memory over a long run, and policy.act's latency.

python benchmarks/live.py [--steps 60000] [--repeats 10]
"""

import argparse
import time

import mo_gymnasium
import numpy as np
import psutil

import steelyard

WEIGHTS_PERIOD = 3000
WARMUP_STEPS = 5000
ACT_CALL_COUNT = 5000


class ControlLoop:
    """The caller's loop, with weights resampled every `WEIGHTS_PERIOD` steps."""

    def __init__(self):
        self.env = mo_gymnasium.make("minecart-v0")
        self.learner = steelyard.Learner(self.env, gamma=0.98)
        self.rng = np.random.default_rng(0)
        self.obs, _ = self.env.reset(seed=0)

    def run_steps(self, steps):
        """Return the elapsed seconds, including the environment's."""
        start_time = time.perf_counter()
        for _ in range(steps):
            if self.learner.steps % WEIGHTS_PERIOD == 0:
                self.weights = self.rng.dirichlet(np.ones(3))
            action = self.learner.act(self.obs, self.weights)
            self.obs, reward, terminated, truncated, _ = self.env.step(action)
            self.learner.observe(self.obs, reward, terminated, truncated)
            if terminated or truncated:
                self.obs, _ = self.env.reset()
        return time.perf_counter() - start_time


def measure_act_microseconds(policy, obs):
    policy.act(obs, [1, 1, 1])
    times = []
    for _ in range(ACT_CALL_COUNT):
        start_time = time.perf_counter()
        policy.act(obs, [1, 1, 1])
        times.append(time.perf_counter() - start_time)
    return 1e6 * np.percentile(times, [50, 99])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60_000, help="the steps per measurement")
    parser.add_argument("--repeats", type=int, default=10, help="the number of measurements")
    arguments = parser.parse_args()

    loop = ControlLoop()
    first_step_seconds = loop.run_steps(1)
    loop.run_steps(min(WARMUP_STEPS, arguments.steps) - 1)
    print("| Steps | Steps a second | Resident memory |\n|---|---|---|")
    for _ in range(arguments.repeats):
        rate = arguments.steps / loop.run_steps(arguments.steps)
        megabytes = psutil.Process().memory_info().rss / 1e6
        print(f"| {loop.learner.steps:,} | {rate:,.0f} | {megabytes:,.0f} MB |", flush=True)

    median, p99 = measure_act_microseconds(loop.learner.policy, loop.obs)
    print("\n| Call | Time |\n|---|---|")
    print(f"| First `Learner.act`, which compiles | {first_step_seconds:.1f} s |")
    print(f"| `policy.act`, median | {median:.0f} µs |")
    print(f"| `policy.act`, 99th percentile | {p99:.0f} µs |")


if __name__ == "__main__":
    main()
