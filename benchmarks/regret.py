"""Our default against the paper's CN with diverse replay, at the paper's million steps.

    python benchmarks/regret.py [--steps 1000000] [--seeds 11 12 13 14 15]

These are two conditions of `steelyard reproduce dynamic-weights`. Finished runs are skipped.
"""

import argparse
import itertools
from pathlib import Path

from steelyard.experiments.dynamic_weights import plan_jobs
from steelyard.experiments.jobs import run_jobs
from steelyard.experiments.papers.dynamic_weights_report import write_results

SCHEDULES = ("regular", "sparse")
CONDITIONS = {"paper": ("cn", "diverse"), "ours": ("ours", "default")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13, 14, 15])
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--out", type=Path, default=Path("runs/regret"))
    options = parser.parse_args()

    planned = {
        condition: [jobs[seed] for seed in options.seeds]
        for condition, jobs in plan_jobs(
            schedules=SCHEDULES, steps=options.steps, seeds=max(options.seeds) + 1
        ).items()
        if (condition.method, condition.replay) in [CONDITIONS[name] for name in options.conditions]
    }
    results = iter(run_jobs(list(itertools.chain(*planned.values())), options.out))
    conditions = {condition: [next(results) for _ in jobs] for condition, jobs in planned.items()}
    print(write_results(conditions, options.out))


if __name__ == "__main__":
    main()
