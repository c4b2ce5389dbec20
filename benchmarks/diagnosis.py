"""Checks `run.diagnosis` against the operations score, on tasks with known optima.

    python benchmarks/diagnosis.py results.jsonl
    python benchmarks/diagnosis.py results.jsonl --tasks Warehouse --steps 10000 --seeds 0 1

The defaults make 40 runs. Each appends a JSON line, and runs that the file has are skipped. The
seeds of one task and step count run consecutively, so they share their compiled code. The exit
status is 1 if the file holds a wrong verdict.
"""

import argparse
import itertools
import json
import sys
import time
from pathlib import Path

import operations_tasks

import steelyard

TASKS = ("ColdStore", "Warehouse", "Fishery", "ServerPool")
CLEARLY_WORSE_SCORE = -0.2
"""The score's own noise, and that of its choice of constants, is well below this."""
GOOD_SCORE = 0.9


def measure_run(task, steps, seed, agent):
    env_class = getattr(operations_tasks, task)
    start = time.perf_counter()
    run = steelyard.train(env_class, agent=agent, steps=steps, seed=seed, progress=False)
    seconds = time.perf_counter() - start
    constant = run.baselines["constant"]
    return {
        "task": task,
        "agent": run.policy.config.name,
        "steps": steps,
        "seed": seed,
        "score": float(env_class().compute_score(run.policy)),
        "verdict": run.diagnosis.verdict,
        "is_constant_outperformed": constant.is_outperformed,
        "utility_gain": constant.utility_gain,
        "utility_gain_interval": constant.utility_gain_interval,
        "evaluation_steps": run.front.evaluation_steps,
        "seconds": round(seconds, 1),
    }


def find_error(record):
    is_flagged = record["verdict"] == "no_better_than_baseline"
    if record["score"] < CLEARLY_WORSE_SCORE and not is_flagged:
        return "missed a policy that is worse than a constant"
    if record["score"] > GOOD_SCORE and is_flagged:
        return "called a good policy no better than a constant"
    if record["evaluation_steps"] > max(record["steps"], 100_000):
        return "exceeded the evaluation budget"
    return ""


def format_record(record):
    return (
        f"{record['task']:<11}{record['steps']:>9,} steps  seed {record['seed']}  "
        f"score {record['score']:+7.2f}  gain {record['utility_gain']:+.3f}  "
        f"{record['seconds']:>4.0f} s  {record['verdict']:<24} {find_error(record)}"
    ).rstrip()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--steps", nargs="+", type=int, default=[5_000, 100_000])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--agent", help="By default, the one that train chooses.")
    options = parser.parse_args()

    lines = options.output.read_text().splitlines() if options.output.exists() else []
    records = [json.loads(line) for line in lines]
    finished = {(record["task"], record["steps"], record["seed"]) for record in records}
    for key in itertools.product(options.tasks, options.steps, options.seeds):
        if key not in finished:
            records.append(measure_run(*key, options.agent))
            with options.output.open("a") as file:
                print(json.dumps(records[-1]), file=file)
            print(format_record(records[-1]), flush=True)

    errors = list(filter(find_error, records))
    worse_count = sum(record["score"] < CLEARLY_WORSE_SCORE for record in records)
    good_count = sum(record["score"] > GOOD_SCORE for record in records)
    print(
        f"{len(records)} runs: {worse_count} score below {CLEARLY_WORSE_SCORE} and {good_count} "
        f"above {GOOD_SCORE}. Errors: {len(errors)}."
    )
    for record in errors:
        print(format_record(record))
    return bool(errors)


if __name__ == "__main__":
    sys.exit(main())
