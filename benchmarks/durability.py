"""Crash recovery and checkpoint overhead: python benchmarks/durability.py [PART...]

Prints a Markdown table, and exits non-zero if any check fails.
"""

import argparse
import math
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import steelyard
from steelyard.agents import registry
from steelyard.runs import checkpointing
from steelyard.runs.checkpointing import Checkpointer
from steelyard.storage.atomic import TEMPORARY_PREFIX
from steelyard.storage.run_directory import (
    CHECKPOINT_FILENAME,
    POLICY_FILENAME,
    NoCheckpointError,
    RunDirectory,
    RunDirectoryLockedError,
)

Row = tuple[str, str, bool]
QUIET = {"progress": False, "report": False}
TRAIN_OPTIONS = {
    "env": "steelyard/Minecart-v0",
    "steps": 300_000,
    "hidden": (16,),
    "batch_size": 16,
    "capacity": 20_000,
    "updates_per_step": 0.02,
}


def force_checkpoints() -> Any:
    return patch.multiple(checkpointing, INTERVAL_SECONDS=0, MAX_TIME_FRACTION=math.inf)


def train_or_resume(out: Path, **options: Any) -> None:
    with force_checkpoints():
        if RunDirectory(out).contains_run:
            steelyard.resume(out, **QUIET, **options)
        else:
            steelyard.train(**TRAIN_OPTIONS, out=out, **QUIET, **options)


def start_training_process(out: Path) -> subprocess.Popen:
    """Start a process that trains or resumes, and prints a line at every progress report."""
    environment = {
        "JAX_COMPILATION_CACHE_DIR": str(out.parent / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, __file__, "--child-directory", str(out)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=environment | os.environ)


def load_saved_step(out: Path) -> int:
    """Load every file of the run; return its step, or 0 if it has no checkpoint."""
    directory = RunDirectory(out)
    if not directory.contains_run:
        return 0
    directory.load_episodes(), directory.load_front(), directory.load_checkpoint()
    with suppress(NoCheckpointError):
        steelyard.load(out)
    return directory.load_policy_metadata().step


def are_runs_identical(first: Path, second: Path) -> bool:
    def load_results(path: Path) -> list[Any]:
        directory = RunDirectory(path)
        checkpoint, front = directory.load_checkpoint(), directory.load_front()
        arrays = checkpoint.arrays | directory.load_policy().arrays
        # Column 1 is the wall-clock time.
        arrays["log"] = np.delete(directory.load_episodes().to_table(), 1, axis=1)
        return [
            {name: array.tobytes() for name, array in arrays.items()},
            front and front.to_json(),
        ]

    return load_results(first) == load_results(second)


def get_reference_run(temporary_directory: Path) -> Path:
    out = temporary_directory / "reference"
    if not out.exists():
        with start_training_process(out) as process:
            process.communicate()
    return out


def check_kills(temporary_directory: Path, options: argparse.Namespace) -> Iterator[Row]:
    reference, rng = get_reference_run(temporary_directory), random.Random(0)
    finished: list[bool] = []
    killed = mid_write_count = no_checkpoint_count = regression_count = step = 0
    while killed < options.kills:
        out = temporary_directory / f"killed-{len(finished)}"
        with start_training_process(out) as process:
            # Most kills wait for training, where the writes are; the rest occur during startup.
            if killed % 5:
                process.stdout.readline()
            time.sleep(rng.uniform(0, 0.3 if killed % 5 else 3))
            process.kill()
        if process.returncode >= 0:
            finished.append(process.returncode == 0 and are_runs_identical(reference, out))
            if process.returncode:
                break
            step = 0
            continue
        killed += 1
        mid_write_count += any(out.glob(f"{TEMPORARY_PREFIX}*"))
        before, step = step, load_saved_step(out)
        no_checkpoint_count += step == 0
        regression_count += step < before
    train_or_resume(out)
    finished.append(
        are_runs_identical(reference, out) and not any(out.glob(f"{TEMPORARY_PREFIX}*"))
    )
    yield (
        f"{killed} SIGKILLs",
        f"{mid_write_count} during a write, {no_checkpoint_count} before any checkpoint; "
        f"the run loaded every time, and its step decreased {regression_count} times",
        not regression_count,
    )
    yield (
        "The killed runs, finished",
        f"{sum(finished)} of {len(finished)} identical",
        all(finished),
    )


def check_full_disk(temporary_directory: Path, options: argparse.Namespace) -> Iterator[Row]:
    """A limit on the size of files makes writes fail part-way, as a full disk does."""
    reference = get_reference_run(temporary_directory)
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    checkpoint_bytes = (reference / CHECKPOINT_FILENAME).stat().st_size
    policy_bytes = (reference / POLICY_FILENAME).stat().st_size
    for name, has_checkpoint, max_file_bytes in [
        ("after a checkpoint", True, checkpoint_bytes // 2),
        ("at the first checkpoint", False, checkpoint_bytes // 2),
        ("in the log", False, 3_000),
        ("at the start", False, 500),
    ]:
        out = temporary_directory / f"full {name}"
        if has_checkpoint:
            train_or_resume(out, callback=lambda progress: progress.step > 10_000, evaluate=False)
        before, has_raised = load_saved_step(out), False
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))
        try:
            train_or_resume(out)
        except steelyard.SteelyardError as error:
            has_raised = "free space" in str(error)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
        after = load_saved_step(out)
        train_or_resume(out)
        is_identical = are_runs_identical(reference, out)
        result = (
            f"loaded at step {after:,}; finished {'identical' if is_identical else 'different'}"
        )
        # Where the policy fits, training continues in memory and the final policy is saved.
        expected_step = TRAIN_OPTIONS["steps"] if max_file_bytes > policy_bytes else before
        yield f"Disk full {name}", result, has_raised and after == expected_step and is_identical


def check_two_processes(temporary_directory: Path, options: argparse.Namespace) -> Iterator[Row]:
    reference, out, rejection_count = (
        get_reference_run(temporary_directory),
        temporary_directory / "contested",
        0,
    )
    with start_training_process(out) as process:
        process.stdout.readline()
        for second in (
            lambda: steelyard.resume(out),
            lambda: steelyard.train(**TRAIN_OPTIONS, out=out),
        ):
            try:
                second()
            except RunDirectoryLockedError:
                rejection_count += 1
        process.communicate()
    passed = rejection_count == 2 and are_runs_identical(reference, out)
    yield "A second process", f"{rejection_count} of 2 attempts refused", passed


def check_every_agent(temporary_directory: Path, options: argparse.Namespace) -> Iterator[Row]:
    small = {"hidden": (16,), "batch_size": 16, "capacity": 1_024}
    cases = {name: {"agent": name, **small} for name in registry.AGENT_NAMES}
    cases |= {f"{name} with memory": cases[name] | {"memory": True} for name in ("cn", "cac")}
    cases["rc-adp"] = {"agent": steelyard.RCADP(size=32)}
    cases["rc-adp online"] = {"agent": steelyard.RCADP.online(size=32)}
    for label in options.agent or cases:
        yield _check_resume(temporary_directory / label, label, cases[label])


def _check_resume(parent: Path, label: str, settings: dict[str, Any]) -> Row:
    reference, killed = parent / "whole", parent / "killed"
    discrete = registry.get_config_class(label.split()[0]).action_type == "discrete"
    env = "steelyard/Minecart-v0" if discrete else "steelyard/Landmarks-v0"

    def copy_run_directory(progress: steelyard.Progress) -> None:
        if progress.step >= 1_700 and not killed.exists():
            shutil.copytree(reference, killed)

    quiet = {**QUIET, "evaluate": False}
    with force_checkpoints():
        steelyard.train(
            env,
            steps=4_000,
            weights="sparse:500",
            out=reference,
            callback=copy_run_directory,
            **settings,
            **quiet,
        )
    step = load_saved_step(killed)
    steelyard.resume(killed, **quiet)
    is_identical = are_runs_identical(reference, killed)
    return (
        f"{label}, resumed at step {step:,}",
        "identical" if is_identical else "different",
        is_identical,
    )


def measure_checkpoint_cost(
    temporary_directory: Path, options: argparse.Namespace
) -> Iterator[Row]:
    for label, env, capacity, writes in [
        ("a replay of {:,} steps", "steelyard/Minecart-v0", 1_000_000, 2),
        ("a replay of {:,} frames", "steelyard/MinecartPixels-v0", 100_000, 1),
    ]:
        capacity = int(capacity * options.capacity_fraction)
        out = temporary_directory / f"cost-{capacity}"
        durations, elapsed = _time_checkpoints(env, capacity, writes, out)
        time_fraction = sum(durations) / elapsed
        megabytes = (out / CHECKPOINT_FILENAME).stat().st_size / 1e6
        yield (
            f"Checkpoints with {label.format(capacity)}",
            f"{megabytes:,.0f} MB in {np.mean(durations):.2f} s, "
            f"every {elapsed / writes:.0f} s: {time_fraction:.1%} of the time",
            time_fraction <= 0.05,
        )


def _time_checkpoints(env: str, capacity: int, writes: int, out: Path) -> tuple[list[float], float]:
    """Train with the default checkpoint interval until `writes` checkpoints are saved."""
    durations: list[float] = []
    write = Checkpointer.save

    def save_and_time(self: Checkpointer) -> None:
        started = time.perf_counter()
        write(self)
        durations.append(time.perf_counter() - started)
        if len(durations) == writes:
            raise KeyboardInterrupt

    started = time.perf_counter()
    with patch.object(Checkpointer, "save", save_and_time), suppress(KeyboardInterrupt):
        steelyard.train(env, steps=10**8, capacity=capacity, updates_per_step=0.2, out=out, **QUIET)
    return durations, time.perf_counter() - started


BENCHMARKS = {
    "kills": check_kills,
    "full_disk": check_full_disk,
    "two_processes": check_two_processes,
    "every_agent": check_every_agent,
    "cost": measure_checkpoint_cost,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--agent", action="append", help="for every_agent: only this one")
    parser.add_argument(
        "--capacity-fraction", type=float, default=1.0, help="for cost: scales the replay capacity"
    )
    parser.add_argument("--child-directory", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child_directory:
        train_or_resume(
            options.child_directory, callback=lambda progress: print(progress.step, flush=True)
        )
        return

    print("| Check | Result | Passed |\n|---|---|---|")
    all_passed = True
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in options.parts or BENCHMARKS:
            for description, result, passed in BENCHMARKS[name](Path(temporary_directory), options):
                print(f"| {description} | {result} | {'yes' if passed else 'NO'} |", flush=True)
                all_passed &= passed
    sys.exit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
