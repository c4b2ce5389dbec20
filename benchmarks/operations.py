"""Trains on the operations tasks, and prints each task's median and lowest operations score.

    python benchmarks/operations.py results.jsonl
    python benchmarks/operations.py results.jsonl --tasks Depot --seeds 0 --option gamma=0.99

Each run has a fresh process and appends a JSON line; runs that the file has are skipped. `seconds`
is the process's wall time until `train` returns. A task's first run also computes its reference
and best constants, which is not timed, and caches them in benchmarks/.operations_cache.

SupplyChain and FourTank are skipped without the packages in operations_requirements.txt.
"""

import argparse
import ast
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import operations_run


def parse_option(text):
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        # The round trip makes the value equal to its stored form: a tuple becomes a list.
        return name, json.loads(json.dumps(ast.literal_eval(value)))
    except ValueError, SyntaxError:
        return name, value


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    tasks = list(operations_run.TASK_MODULES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--agent")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--no-evaluate", dest="evaluate", action="store_false")
    parser.add_argument(
        "--option",
        type=parse_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a further argument of `train`, as a Python literal or a string; may be repeated",
    )
    return parser.parse_args()


def select_installed_tasks(tasks):
    installed_tasks = []
    for task in tasks:
        package = operations_run.THIRD_PARTY_PACKAGES.get(task)
        if package is None or importlib.util.find_spec(package):
            installed_tasks.append(task)
        else:
            print(
                f"Skipping {task}: {package} is not installed. Run `pip install --no-deps --target "
                "DIRECTORY -r benchmarks/operations_requirements.txt`, and add DIRECTORY to "
                "PYTHONPATH.",
                file=sys.stderr,
            )
    return installed_tasks


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def find_record(path, settings):
    return next((record for record in read_records(path) if record["settings"] == settings), None)


def run_if_missing(path, settings):
    """Return the record of the run with `settings`, or None if its process fails."""
    if record := find_record(path, settings):
        return record
    command = [
        sys.executable,
        operations_run.__file__,
        path,
        json.dumps(settings),
        str(time.time()),
    ]
    exit_code = subprocess.run(command, check=False).returncode
    record = find_record(path, settings)
    outcome = (
        "{score:.3f} ± {standard_error:.3f} in {seconds} s".format(**record)
        if record
        else f"failed with exit code {exit_code}"
    )
    print(f"{settings['task']}, seed {settings['seed']}: {outcome}", file=sys.stderr)
    return record


def summarize_task(task, records):
    def format_median(key, format_spec):
        return format(statistics.median(record[key] for record in records), format_spec)

    def format_distinct(key):
        return ", ".join(dict.fromkeys(str(record[key]) for record in records))

    return {
        "Task": task,
        "Reference": format_distinct("reference"),
        "Seeds": str(len(records)),
        "Median score": format_median("score", ".3f"),
        "Lowest": f"{min(record['score'] for record in records):.3f}",
        "Standard error": format_median("standard_error", ".3f"),
        "Seconds": format_median("seconds", ".0f"),
        "Peak MB": format_median("peak_megabytes", ".0f"),
        "Agent": format_distinct("agent"),
        "γ": format_distinct("gamma"),
        "Copies": format_distinct("copies"),
        "Verdicts": format_distinct("verdict"),
    }


def print_table(rows):
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    header, rule = {name: name for name in widths}, {n: "-" * width for n, width in widths.items()}
    for row in (header, rule, *rows):
        print("|", " | ".join(row[name].ljust(width) for name, width in widths.items()), "|")


def main():
    arguments = parse_arguments()
    common = {key: getattr(arguments, key) for key in ("steps", "agent", "workers", "evaluate")}
    common["options"] = dict(arguments.option)
    tasks = select_installed_tasks(arguments.tasks)
    records, failure_count = {}, 0
    for seed in arguments.seeds:
        for task in tasks:
            if record := run_if_missing(arguments.output, {"task": task, "seed": seed, **common}):
                records.setdefault(task, []).append(record)
            else:
                failure_count += 1
    if records:
        print_table([summarize_task(*item) for item in records.items()])
    if failure_count:
        sys.exit(f"{failure_count} runs failed, and are not in the table.")


if __name__ == "__main__":
    main()
