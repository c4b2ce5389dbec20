"""Each feature through each interface, small and 10 times larger: python benchmarks/timings.py

Python's figures come from one process for each size, starting with an empty compilation cache.
The command line's are whole processes, imports included, with the cache that Python left.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from typing import Any

import gymnasium
import numpy as np

SIZES = {"small": 1, "large": 10}
OBSERVATION_SIZE, OBJECTIVE_COUNT, REPLAY_CAPACITY = 8, 2, 20_000
JAX_ENV_ID = "steelyard/Minecart-v0"


class SyntheticEnv(gymnasium.Env):
    """Costs almost nothing to step, so that the timings are Steelyard's own."""

    def __init__(self, factor: int) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 1, (OBSERVATION_SIZE * factor,))
        self.action_space = gymnasium.spaces.Discrete(4)
        self.reward_space = gymnasium.spaces.Box(0, 1, (OBJECTIVE_COUNT * factor,))
        self._payoffs = np.random.default_rng(0).random((4, OBJECTIVE_COUNT * factor), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._elapsed_steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, np.ndarray, bool, bool, dict]:
        self._elapsed_steps += 1
        observation = self._observe()
        return (
            observation,
            self._payoffs[action] * observation[0],
            self._elapsed_steps == 20,
            False,
            {},
        )

    def _observe(self) -> np.ndarray:
        return self.np_random.random(self.observation_space.shape, np.float32)


def make_small_env() -> SyntheticEnv:
    return SyntheticEnv(SIZES["small"])


def make_large_env() -> SyntheticEnv:
    return SyntheticEnv(SIZES["large"])


def measure_seconds(action: Callable[[], Any], repeats: int = 1) -> float:
    start_time = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start_time) / repeats


def time_python_api(size: str, steps: int) -> dict[str, float]:
    import steelyard

    env, times = f"{__file__}:make_{size}_env", {}
    times["import all that training needs"] = measure_seconds(lambda: steelyard.train)
    sizes = {"steps": steps, "capacity": REPLAY_CAPACITY * SIZES[size], "progress": False}
    for runner, target in [("compiled", JAX_ENV_ID), ("Gymnasium", env)]:
        settings = {"env": target, "evaluate": False, **sizes}
        times[f"first compile, {runner}"] = measure_seconds(
            lambda settings=settings: steelyard.train(**settings, callback=lambda _: True)
        )
        times[f"train, {runner}, once compiled"] = measure_seconds(
            lambda settings=settings, out=runner: steelyard.train(**settings, out=out)
        )

    out = "Gymnasium"
    times["resume, no steps left"] = measure_seconds(
        lambda: steelyard.resume(out, env=env, evaluate=False, progress=False)
    )
    times["calibrate, evaluate, plot and report"] = measure_seconds(
        lambda: steelyard.resume(out, env=env, progress=False)
    )
    times["load"] = measure_seconds(lambda: steelyard.load(out))
    policy, fronts = steelyard.load(out), []
    times["evaluate"] = measure_seconds(lambda: fronts.append(steelyard.evaluate(policy, env)))
    times["pick"] = measure_seconds(lambda: fronts[0].pick("objective_0"))
    times["pick, unconfirmed"] = measure_seconds(
        lambda: fronts[0].pick("objective_0", confirm=False)
    )
    times["report"] = measure_seconds(lambda: steelyard.write_report([out]))
    times["export"] = measure_seconds(lambda: steelyard.export(out, "policy.onnx"))
    times["check"] = measure_seconds(lambda: steelyard.check(env))

    instance = SyntheticEnv(SIZES[size])
    observation, weights = instance.reset(seed=0)[0], np.ones(instance.reward_space.shape)
    policy.act(observation, weights)
    times["policy.act"] = measure_seconds(
        lambda: policy.act(observation, weights), repeats=steps // 4
    )
    learner = steelyard.Learner(instance, capacity=sizes["capacity"], warmup_steps=100)

    def step_learner() -> None:
        next_observation, reward, *_ = instance.step(learner.act(observation, weights))
        learner.observe(next_observation, reward, False, False)

    times["Learner, first 200 steps"] = 200 * measure_seconds(step_learner, repeats=200)
    times["Learner, a step"] = measure_seconds(step_learner, repeats=steps // 4)
    return times


def time_commands(size: str, steps: int) -> dict[str, float]:
    env = f"{__file__}:make_{size}_env"
    sizes = ["--steps", str(steps), "--set", f"capacity={REPLAY_CAPACITY * SIZES[size]}"]
    commands = {
        "--help": ["--help"],
        "train to the report, compiled": ["train", JAX_ENV_ID, *sizes],
        "train to the report, Gymnasium": ["train", env, *sizes, "--out", "run"],
        "resume, no steps left": ["resume", "run", "--env", env],
        "evaluate": ["evaluate", "run", "--env", env],
        "pick": ["pick", "run", "--maximize", "objective_0", "--env", env],
        "pick, unconfirmed": ["pick", "run", "--maximize", "objective_0", "--no-confirm"],
        "report": ["report", "run"],
        "export": ["export", "run"],
        "check": ["check", env],
    }
    times = {
        "import steelyard (a whole process)": measure_seconds(
            lambda: run_python("-c", "import steelyard")
        )
    }
    for name, arguments in commands.items():
        times[name] = measure_seconds(
            lambda arguments=arguments: run_python("-m", "steelyard", *arguments)
        )
    return times


def run_python(*arguments: str) -> str:
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{process.stderr}")
    return process.stdout


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, name = next(pair for pair in [(1, "s"), (1e-3, "ms"), (0, "µs")] if seconds >= pair[0])
    return f"{seconds / (unit or 1e-6):.3g} {name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2_000, help="of the small size")
    parser.add_argument("--size", action="append", choices=SIZES, help="only this size")
    parser.add_argument("--cache", help="a warm compilation cache to use instead of an empty one")
    parser.add_argument("--child-size", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child_size:
        print(json.dumps(time_python_api(options.child_size, options.steps)))
        return

    columns = {}
    for size in options.size or SIZES:
        steps = options.steps * SIZES[size]
        print(
            f"- {size}: {steps:,} steps and a replay of {REPLAY_CAPACITY * SIZES[size]:,}; "
            f"the Gymnasium environment has {OBSERVATION_SIZE * SIZES[size]} features and "
            f"{OBJECTIVE_COUNT * SIZES[size]} objectives",
            flush=True,
        )
        with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = (
                options.cache or f"{temporary_directory}/cache"
            )
            os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
            output = run_python(__file__, "--child-size", size, "--steps", str(steps))
            columns[f"Python, {size}"] = json.loads(output)
            columns[f"Command line, {size}"] = time_commands(size, steps)

    print(f"\n| Feature | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for feature in dict.fromkeys(name for column in columns.values() for name in column):
        cells = [format_duration(column.get(feature)) for column in columns.values()]
        print(f"| {feature} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
