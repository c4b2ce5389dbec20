"""Trains, saves, loads and evaluates every MO-Gymnasium environment, against a random policy.

    python -m benchmarks.catalogue [--ids four-room-v0 fishwood-v0] [--steps 20000] [--processes 2]

An environment is learned if delivered utility exceeds a random policy's by two standard errors.
"""

import argparse
import math
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import gymnasium
import mo_gymnasium
import numpy as np
from scipy.stats import sem

import steelyard

GAMMA = 0.99
HORIZON = math.ceil(math.log(0.001, GAMMA))
RANDOM_EPISODES = 200
# Maps a substring of an entry point to the optional module that the environment needs.
REQUIRED_MODULES = {".mujoco.": "mujoco", ".lunar_lander.": "Box2D", ".highway.": "highway_env"}
# These take milliseconds a step, so they get a fraction of the budget.
BUDGET_FRACTIONS = {"mo-highway-v0": 0.02, "mo-highway-fast-v0": 0.1, "minecart-rgb-v0": 0.2}
# The reservoir's release has no upper bound unless it is given as a fraction of the water.
ENV_KWARGS = {"water-reservoir-v0": {"normalized_action": True}}


class Result(NamedTuple):
    steps: int
    seconds: float
    delivered: float
    random: float
    error: float
    """The standard error of the difference, over weights and episodes."""

    @property
    def has_learned(self) -> bool:
        return self.delivered - self.random > 2 * self.error


def list_env_ids() -> list[str]:
    return [
        name
        for name, spec in gymnasium.registry.items()
        if str(spec.entry_point).startswith("mo_gymnasium.") and "mario" not in name
    ]


def is_installed(name: str) -> bool:
    entry_point = str(gymnasium.spec(name).entry_point)
    return all(
        find_spec(module) for part, module in REQUIRED_MODULES.items() if part in entry_point
    )


def sample_random_returns(env: gymnasium.Env, episodes: int, seed: int) -> np.ndarray:
    env.action_space.seed(seed)
    returns = np.zeros((episodes, env.unwrapped.reward_dim))
    for episode in range(episodes):
        env.reset(seed=seed * episodes + episode)
        for step in range(HORIZON):
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            returns[episode] += GAMMA**step * np.asarray(reward)
            if terminated or truncated:
                break
    return returns


def run_benchmark(name: str, steps: int, seed: int) -> Result:
    make_env = partial(mo_gymnasium.make, name, **ENV_KWARGS.get(name, {}))
    env = make_env if name in ENV_KWARGS else name
    budget_fraction = BUDGET_FRACTIONS.get(name, 1.0)
    start = time.perf_counter()
    with TemporaryDirectory() as directory:
        out = Path(directory, "run")
        run = steelyard.train(
            env,
            steps=math.ceil(budget_fraction * steps),
            gamma=GAMMA,
            seed=seed,
            out=out,
            progress=False,
            evaluate=False,
        )
        budget = max(run.steps, 10_000) if name in BUDGET_FRACTIONS else None
        front = steelyard.evaluate(steelyard.load(out), env, seed=seed + 1, budget=budget)
    seconds = time.perf_counter() - start

    weights = front.weights[front.uniform]
    with make_env() as instance:
        returns = sample_random_returns(
            instance, max(10, round(budget_fraction * RANDOM_EPISODES)), seed
        )
    random = returns @ weights.mean(axis=0)
    gains = (weights * (front.returns[front.uniform] - returns.mean(axis=0))).sum(axis=1)
    error = math.hypot(sem(gains), sem(random))
    return Result(run.steps, seconds, front.delivered_utility, random.mean(), error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--ids", nargs="+", choices=list_env_ids(), default=list_env_ids(), metavar="ID"
    )
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()

    names = list(filter(is_installed, arguments.ids))
    not_learned, failed = [], []
    print("| Environment | Steps | Delivered | Random policy | Standard error | Learns | Seconds |")
    print("|---|---|---|---|---|---|---|")
    # One process per environment, so that compiled code and simulators do not accumulate.
    with ProcessPoolExecutor(arguments.processes, max_tasks_per_child=1) as pool:
        futures = {
            name: pool.submit(run_benchmark, name, arguments.steps, arguments.seed)
            for name in names
        }
        for name, future in futures.items():
            if error := future.exception():
                failed.append(name)
                print(f"{name}: {error!r}{error.__cause__ or ''}", file=sys.stderr)
                continue
            result = future.result()
            if not result.has_learned:
                not_learned.append(name)
            print(
                f"| {name} | {result.steps:,} | {result.delivered:.4g} | {result.random:.4g} "
                f"| {result.error:.2g} | {'yes' if result.has_learned else 'no'} "
                f"| {result.seconds:.0f} |",
                flush=True,
            )
    missing = [name for name in arguments.ids if name not in names]
    for title, env_ids in [
        ("Do not learn", not_learned),
        ("Failed", failed),
        ("Not installed", missing),
    ]:
        print(f"\n{title}: {', '.join(env_ids) or 'none'}.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
