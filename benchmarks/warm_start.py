"""After a 20% change in a simulator, compares a warm start with a fresh run of twice its steps.

    python benchmarks/warm_start.py --task Warehouse --agent cn --steps 100000 --seeds 0 1 2 3 4

For each seed, it prints the operations scores, on the changed task, of the original policy, of a
fresh run, and of warm starts from the original's run directory and from its policy alone.
"""

import argparse
import tempfile

import numpy as np
from operations_tasks import ColdStore, Fishery, Warehouse

import steelyard


class ChangedWarehouse(Warehouse):
    """Demand is 20% higher."""

    noise = 1.2 * Warehouse.noise


class ChangedFishery(Fishery):
    """The stock grows 20% more slowly."""

    noise = 0.8 * Fishery.noise


class ChangedColdStore(ColdStore):
    """The same power gives 20% less cooling."""

    def transition(self, time, level, regime, action, noise):
        _, (bill, _, peak_load) = super().transition(time, level, regime, action, noise)
        next_level, (_, spoilage, _) = super().transition(time, level, regime, 0.8 * action, noise)
        return next_level, (bill, spoilage, peak_load)


TASKS = {
    "Warehouse": (Warehouse, ChangedWarehouse),
    "Fishery": (Fishery, ChangedFishery),
    "ColdStore": (ColdStore, ChangedColdStore),
}


def measure_scores(task, agent, steps, seed, source_names):
    """The last policy of each run is scored, without validation or calibration."""
    original_env, changed_env = TASKS[task]
    options = {"progress": False, "evaluate": False}
    with tempfile.TemporaryDirectory() as directory:
        original = steelyard.train(
            original_env, agent=agent, steps=steps, seed=seed, out=directory, **options
        )
        options["seed"] = seed + 1_000
        runs = [original, steelyard.train(changed_env, agent=agent, steps=steps, **options)]
        sources = {"directory": directory, "policy": original.policy}
        runs += [
            steelyard.train(changed_env, initial_policy=sources[name], steps=steps // 2, **options)
            for name in source_names
        ]
    return [changed_env().compute_score(run.policy) for run in runs]


def print_row(label, scores):
    print(f"| {label} |", " | ".join(f"{score:.3f}" for score in scores), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source_names = ["directory", "policy"]
    parser.add_argument("--task", choices=TASKS, default="Warehouse")
    parser.add_argument("--agent", help="by default, train chooses it")
    parser.add_argument("--steps", type=int, default=100_000, help="of the original and fresh runs")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--sources", nargs="+", choices=source_names, default=source_names)
    arguments = parser.parse_args()

    steps, sources = arguments.steps, arguments.sources
    headings = ["Seed", "Original policy", f"Fresh, {steps:,} steps"]
    headings += [f"From the {name}, {steps // 2:,} steps" for name in sources]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    rows = []
    for seed in arguments.seeds:
        rows.append(measure_scores(arguments.task, arguments.agent, steps, seed, sources))
        print_row(seed, rows[-1])
    print_row("Median", np.median(rows, axis=0))


if __name__ == "__main__":
    main()
