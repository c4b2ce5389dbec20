"""NSGA-II and morl-baselines on the four tasks of operations_tasks.py, at Steelyard's wall time.

    python benchmarks/operations.py results.jsonl
    python benchmarks/operations_peers.py peers.jsonl --steelyard results.jsonl \\
        --peer-python PEER/bin/python

A peer's time limit is Steelyard's median time on the task, or `--seconds`, and at most 300 s. It
includes imports and compilation, and excludes scoring. Each run has a fresh process and appends a
JSON line; runs that the file has are skipped. Regret is 1 - the median operations score.
"""

import argparse
import json
import os
import statistics
import sys
import time
from pathlib import Path
from subprocess import CalledProcessError

from operations import find_record, print_table, read_records
from peers import send_request, start_script

MAX_SECONDS = 300
DISCRETE_TASKS = ("Warehouse", "ServerPool")
CONTINUOUS_TASKS = ("ColdStore", "Fishery")
TASKS = CONTINUOUS_TASKS + DISCRETE_TASKS
PYMOO = {"package": "pymoo", "module": "operations_peers_nsga"}
MORL_BASELINES = {"package": "morl-baselines", "module": "operations_peers_morl"}
ALGORITHMS = {
    "nsga-ii": (PYMOO, TASKS),
    "gpi-ls": (MORL_BASELINES, TASKS),
    "envelope": (MORL_BASELINES, DISCRETE_TASKS),
    "capql": (MORL_BASELINES, CONTINUOUS_TASKS),
}
"""Each one's implementation, and the tasks that it supports."""
DEFAULT_ALGORITHMS = ["nsga-ii", "gpi-ls", "envelope"]
"""CAPQL is omitted: its steps cost three times as much, and it trains only on central weights."""


def run_if_missing(settings, options):
    """Returns the record of the run with `settings`, or None if its process fails."""
    if record := find_record(options.output, settings):
        return record
    label = "{task}, {algorithm}, seed {seed}".format(**settings)
    request = settings | ALGORITHMS[settings["algorithm"]][0] | {"start_time": time.time()}
    script = "operations_peers_side.py"
    try:
        with start_script(options.peer_python, script, [], options.cores) as process:
            record = {"settings": settings} | send_request(process, request)
    except CalledProcessError as error:
        print(f"{label}: failed with exit code {error.returncode}", file=sys.stderr)
        return None
    with options.output.open("a") as output_file:
        print(json.dumps(record), file=output_file)
    outcome = "{score:.3f} after {steps:,} steps in {seconds:.0f} s".format(**record)
    print(f"{label}: {outcome}", file=sys.stderr)
    return record


def make_settings(task, time_limit, options):
    common = {"task": task, "time_limit": time_limit, "core_count": len(options.cores)}
    return [
        common | {"algorithm": algorithm, "seed": seed}
        for algorithm in options.algorithms
        if task in ALGORITHMS[algorithm][1]
        for seed in options.seeds
    ]


def compute_regrets(peer_records, steelyard_records):
    """The regrets on one task, by the table's column names."""

    def compute_regret(records):
        return 1 - statistics.median(record["score"] for record in records)

    groups = {}
    for record in peer_records:
        groups.setdefault(record["settings"]["algorithm"], []).append(record)
    regrets = {algorithm: compute_regret(records) for algorithm, records in groups.items()}
    regrets["Best peer"] = min(regrets.values())
    if steelyard_records:
        regrets["Steelyard"] = compute_regret(steelyard_records)
        regrets["Ratio"] = regrets["Steelyard"] / regrets["Best peer"]
    return regrets


def print_regrets(regrets, time_limits):
    names = [*ALGORITHMS, "Best peer", "Steelyard", "Ratio"]
    names = [name for name in names if any(name in row for row in regrets.values())]
    means = {
        name: statistics.mean(row[name] for row in regrets.values())
        for name in names
        if all(name in row for row in regrets.values())
    }
    print_table(
        [
            {"Task": task, "Seconds": str(time_limits.get(task, ""))}
            | {name: f"{row[name]:.3f}" if name in row else "" for name in names}
            for task, row in (regrets | {"Mean": means}).items()
        ]
    )
    if "Steelyard" in means:
        print(f"Ratio of the mean regrets: {means['Steelyard'] / means['Best peer']:.3f}")


def load_steelyard_records(path, task):
    """The runs of `task`, which must differ only in their seeds."""
    records = [record for record in read_records(path) if record["settings"]["task"] == task]
    variants = {json.dumps(record["settings"] | {"seed": 0}, sort_keys=True) for record in records}
    if len(variants) != 1:
        sys.exit(f"{path} must have runs of {task} with 1 set of settings, not {len(variants)}.")
    return records


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("output", type=Path)
    add("--steelyard", type=Path, help="the output of operations.py")
    add("--seconds", type=int, help="the time limit of each run, instead of Steelyard's time")
    add("--peer-python", default=sys.executable, help="has benchmarks/requirements.txt installed")
    add("--cores", type=int, nargs="+", default=sorted(os.sched_getaffinity(0))[:2])
    add("--tasks", nargs="+", choices=TASKS, default=TASKS)
    add("--algorithms", nargs="+", choices=list(ALGORITHMS), default=DEFAULT_ALGORITHMS)
    add("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    if not (options.steelyard or options.seconds):
        parser.error("give --steelyard or a positive --seconds.")
    return options


def main():
    options = parse_arguments()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    steelyard_records = {
        task: load_steelyard_records(options.steelyard, task) if options.steelyard else []
        for task in options.tasks
    }
    regrets, time_limits, failure_count = {}, {}, 0
    for task, references in steelyard_records.items():
        seconds = options.seconds or statistics.median(record["seconds"] for record in references)
        time_limits[task] = min(round(seconds), MAX_SECONDS)
        runs = make_settings(task, time_limits[task], options)
        records = [record for run in runs if (record := run_if_missing(run, options))]
        failure_count += len(runs) - len(records)
        if records:
            regrets[task] = compute_regrets(records, references)
    if regrets:
        print_regrets(regrets, time_limits)
    if failure_count:
        sys.exit(f"{failure_count} runs failed, and are not in the table.")


if __name__ == "__main__":
    main()
