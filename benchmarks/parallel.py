"""`compare` on all cores against the same runs one after another.

    python benchmarks/parallel.py

Each variant is a new process with an empty compilation cache, timed from start to end.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from steelyard.formatting import format_text_table

SCRIPTS = {
    "`compare`, a run on each core": "steelyard.compare(env, 'cn', seeds, out='runs', **options)",
    "`compare`, `jobs=1`": "steelyard.compare(env, 'cn', seeds, out='runs', jobs=1, **options)",
    "a loop over `train`, without learning curves": (
        "for seed in range(seeds):"
        " steelyard.train(env, seed=seed, out=str(seed), progress=False, report=False, **options)"
    ),
    "a `steelyard train` command for each seed": (
        "for seed in range(seeds): subprocess.run([sys.executable, '-c',"
        " 'from steelyard.cli import main; main()', 'train', env, f'--seed={seed}',"
        " f'--out={seed}', *[f'--{name}={value}' for name, value in options.items()]], check=True)"
    ),
}


def time_script(code: str) -> float:
    with tempfile.TemporaryDirectory() as temporary_directory:
        variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{temporary_directory}/cache"}
        start_time = time.perf_counter()
        command = [sys.executable, "-c", code]
        subprocess.run(
            command, cwd=temporary_directory, env=variables, stdout=sys.stderr, check=True
        )
        return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="steelyard/Minecart-v0")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--ways", type=int, default=len(SCRIPTS), help="time the first N variants")
    options = parser.parse_args()
    setup = (
        "import subprocess, sys, steelyard\n"
        f"env, seeds = {options.env!r}, {options.seeds}\n"
        f"options = dict(steps={options.steps}, gamma=0.98)\n"
    )
    seconds = {
        name: time_script(setup + code) for name, code in list(SCRIPTS.items())[: options.ways]
    }
    parallel = next(iter(seconds.values()))
    rows = [
        [name, f"{elapsed:.1f} s", f"{elapsed / parallel:.2f}×"]
        for name, elapsed in seconds.items()
    ]
    print(f"{options.seeds} seeds of {options.steps:,} steps on {options.env}\n")
    print(format_text_table([["Variant", "Time", "Relative to the first"], *rows], markdown=True))


if __name__ == "__main__":
    main()
