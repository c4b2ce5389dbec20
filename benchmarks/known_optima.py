"""Scores default settings on tasks whose optimum is known.

    python -m benchmarks.known_optima [--tasks inventory cue] [--seeds 0 1] [--steps 20000]

A score is (delivered − random) / (optimal − random) utility, over 128 quasi-random weights.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

import steelyard
from benchmarks.tasks import (
    Carts,
    Cue,
    Harvest,
    Ice,
    Inventory,
    Knapsack,
    ScaleRewards,
    TabularTask,
)

REWARD_SCALES = np.array([1000.0, 0.01, 1.0])
WEIGHTS_PERIOD = 3000


class RescaledPolicy(NamedTuple):
    """Converts weights to the units of a policy that was trained on rescaled rewards."""

    policy: Any

    def reset(self) -> None:
        self.policy.reset()

    def act(self, observation: np.ndarray, weights: np.ndarray) -> Any:
        return self.policy.act(observation, weights / REWARD_SCALES)


def train_default(task: type, steps: int, gamma: float, seed: int, **options: Any) -> Any:
    run = steelyard.train(
        task, steps=steps, gamma=gamma, seed=seed, progress=False, evaluate=False, **options
    )
    return run.policy


def train_with_memory(task: type, steps: int, gamma: float, seed: int) -> Any:
    return train_default(task, steps, gamma, seed, memory=True)


def train_rescaled(task: Any, steps: int, gamma: float, seed: int) -> Any:
    return RescaledPolicy(
        train_default(lambda: ScaleRewards(task(), REWARD_SCALES), steps, gamma, seed)
    )


def train_online(task: type, steps: int, gamma: float, seed: int) -> Any:
    env, rng = task(), np.random.default_rng(seed)
    learner = steelyard.Learner(env, gamma=gamma, seed=seed)
    observation, _ = env.reset(seed=seed)
    for step in range(steps):
        if step % WEIGHTS_PERIOD == 0:
            weights = rng.dirichlet(np.ones(len(env.objectives)))
        observation, reward, terminated, truncated, _ = env.step(learner.act(observation, weights))
        learner.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            observation, _ = env.reset()
    return learner.policy


class Benchmark(NamedTuple):
    task: type
    train_policy: Callable[[type, int, float, int], Any] = train_default
    steps: int = 100_000
    gamma: float = 0.95


BENCHMARKS = {
    "inventory": Benchmark(Inventory),
    "inventory-rescaled": Benchmark(Inventory, train_rescaled),
    "inventory-learner": Benchmark(Inventory, train_online, steps=60_000),
    "carts": Benchmark(Carts, steps=50_000),
    "carts-rescaled": Benchmark(Carts, train_rescaled, steps=50_000),
    "cue": Benchmark(Cue, train_with_memory, gamma=0.98),
    "cue-memoryless": Benchmark(Cue, gamma=0.98),
    "harvest": Benchmark(Harvest),
    "knapsack": Benchmark(Knapsack),
    "ice": Benchmark(Ice),
}


def generate_sobol_weights(count: int, objectives: int) -> np.ndarray:
    """Uniform on the simplex, and independent of every sequence that Steelyard samples."""
    cuts = np.sort(qmc.Sobol(objectives - 1, rng=1).random(count), axis=1)
    return np.diff(cuts, prepend=0, append=1, axis=1)


def compute_metrics(task: Any, policy: Any, weights: np.ndarray, gamma: float) -> dict[str, float]:
    delivered = task.compute_delivered_utility(policy, weights, gamma).mean()
    optimal = task.compute_optimal_utility(weights, gamma).mean()
    if isinstance(task, Carts):
        return {"cost / optimal cost": delivered / optimal}

    def normalize_utility(
        utility: float, compute_baseline: Callable = task.compute_random_utility
    ) -> float:
        baseline = compute_baseline(weights, gamma).mean()
        return (utility - baseline) / (optimal - baseline)

    results = {"score": normalize_utility(delivered)}
    if isinstance(task, TabularTask):
        results["ceiling if weights are ignored"] = normalize_utility(
            task.compute_unconditioned_utility(weights, gamma).mean()
        )
    else:
        results["memory gap closed"] = normalize_utility(delivered, task.compute_memoryless_utility)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--steps", type=int, help="instead of each task's own budget")
    parser.add_argument("--weights", type=int, default=128, help="the number of weight vectors")
    arguments = parser.parse_args()

    print("| Task | Steps | Metric | Median | Each seed | Median training seconds |")
    print("|---|---|---|---|---|---|")
    for name in arguments.tasks:
        benchmark = BENCHMARKS[name]
        task, steps = benchmark.task(), arguments.steps or benchmark.steps
        weights = generate_sobol_weights(arguments.weights, len(task.objectives))
        results, seconds = [], []
        for seed in arguments.seeds:
            start = time.perf_counter()
            policy = benchmark.train_policy(benchmark.task, steps, benchmark.gamma, seed)
            seconds.append(time.perf_counter() - start)
            results.append(compute_metrics(task, policy, weights, benchmark.gamma))
        for metric in results[0]:
            values = [result[metric] for result in results]
            per_seed = " ".join(f"{value:.3f}" for value in values)
            cells = f"{np.median(values):.3f} | {per_seed} | {np.median(seconds):.0f}"
            print(f"| {name} | {steps:,} | {metric} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
