"""Whether the totals shown for a picked point agree with independent episodes, on noisy tasks.

python benchmarks/totals.py [--steps 100000] [--episodes 1000] [--tasks battery ColdStore ...]

The independent episodes use a plain Gymnasium loop and `policy.act`, not the package's evaluator.
Both means are estimates, so even exact intervals leave about 1 in 20 of them inconsistent.
"""

import argparse
import sys
from pathlib import Path

import gymnasium
import numpy as np
from operations_tasks import ColdStore, Warehouse
from scipy.stats import sem

import steelyard

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from battery import HomeBattery

TASKS = {"battery": HomeBattery, "ColdStore": ColdStore, "Warehouse": Warehouse}
Z_95 = 1.96


def run_episode(
    env: gymnasium.Env, policy: steelyard.Policy, weights: np.ndarray, seed: int
) -> np.ndarray:
    """The undiscounted sum of the environment's own quantities, in their own signs."""
    observation, _ = env.reset(seed=seed)
    policy.reset()
    keys = [objective.info_key for objective in policy.objective_specs]
    totals, is_done = np.zeros(len(keys)), False
    while not is_done:
        action = policy.act(observation, weights)
        observation, reward, terminated, truncated, info = env.step(action)
        components = iter(np.ravel(reward))
        totals += [next(components) if key is None else info[key] for key in keys]
        is_done = terminated or truncated
    return totals


def measure_task(name: str, args: argparse.Namespace) -> list[tuple[bool, bool]]:
    """Prints a table row for each objective, and returns the results of its two checks."""
    run = steelyard.train(TASKS[name], steps=args.steps, seed=args.seed, progress=False)
    choice, env = run.front.pick(budget=args.budget, seed=args.seed), TASKS[name]()
    totals = np.array(
        [run_episode(env, run.policy, choice.weights, k) for k in range(args.episodes)]
    )
    results = []
    rows = zip(choice.objectives, choice.totals, choice.total_intervals, totals.T, strict=True)
    for objective, shown, (low, high), samples in rows:
        mean, half_width = samples.mean(), Z_95 * sem(samples)
        tolerance = 1e-5 * abs(mean)  # Rewards are float32 inside the package.
        is_inside = low - tolerance <= mean <= high + tolerance
        shown_half_width = high - shown if mean > shown else shown - low
        is_consistent = abs(mean - shown) <= np.hypot(shown_half_width, half_width) + tolerance
        results.append((is_inside, is_consistent))
        print(
            f"| {name} | {objective} | {shown:.5g} ({low:.5g} to {high:.5g}) "
            f"| {mean:.5g} ± {half_width:.2g} | {'yes' if is_inside else 'no'} "
            f"| {'yes' if is_consistent else 'no'} |",
            flush=True,
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--budget", type=int, help="The maximum episodes of each pick.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    args = parser.parse_args()
    print(
        "| Task | Objective | Shown (95% interval) | Independent mean | In the shown interval "
        "| Consistent, allowing for both errors |"
    )
    print("|---" * 6 + "|")
    results = [result for name in args.tasks for result in measure_task(name, args)]
    inside_count, consistent_count = np.sum(results, axis=0)
    print(f"\nOf {len(results)} totals: {inside_count} inside, {consistent_count} consistent.")


if __name__ == "__main__":
    main()
