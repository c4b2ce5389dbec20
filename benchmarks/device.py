"""Times training on whichever device JAX finds: with many environments, and with many seeds.

python benchmarks/device.py
JAX_PLATFORMS=cpu python benchmarks/device.py --seeds 8
python benchmarks/device.py --seeds 0 --cases "cn, defaults" cac
"""

import argparse
import os
import tempfile
import time

import jax

import steelyard

MINECART = {"gamma": 0.98, "env": "steelyard/Minecart-v0"}
CASES = {
    "ppo, defaults": MINECART | {"agent": "ppo"},
    "ppo, 4,096 environments": MINECART | {"agent": "ppo", "steps": 20_000_000, "copies": 4096},
    "cn, defaults": MINECART | {"steps": 300_000},
    "cn, 1,024 environments, 256 wide, batches of 4,096": MINECART
    | {"agent": "cn", "steps": 4_000_000, "copies": 1024, "hidden": (256,) * 3, "batch_size": 4096}
    | {"updates_per_step": 0.008, "capacity": 5_000_000, "warmup_steps": 50_000},
    "cn from pixels": {"env": "steelyard/MinecartPixels-v0", "gamma": 0.98, "steps": 200_000},
    "cac": {"env": "steelyard/Landmarks-v0", "steps": 30_000},
    "rc-adp": {"env": "steelyard/Landmarks-v0", "agent": "rc-adp"},
}


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def time_case(name, step_fraction):
    arguments = CASES[name]
    if step_fraction != 1:
        steps = arguments.get("steps", steelyard.PPO.default_steps)
        arguments = arguments | {"steps": int(step_fraction * steps)}
    reports = []
    run = steelyard.train(
        **arguments,
        progress=False,
        callback=lambda progress: reports.append((progress.step, progress.seconds)),
    )
    (first_step, start), (last_step, end) = reports[1], reports[-1]
    rate = (last_step - first_step) / (end - start)
    compile_seconds = start - first_step / rate
    print_row(
        name,
        f"{run.steps:,}",
        f"{compile_seconds:.1f}",
        f"{end - compile_seconds:.1f}",
        f"{rate:,.0f}",
        f"{run.front.delivered_utility:.3f}",
    )


def time_comparison(seed_count, step_fraction, seed_batch_size):
    env = MINECART["env"]
    with tempfile.TemporaryDirectory() as output_directory:
        start = time.perf_counter()
        comparison = steelyard.compare(
            env,
            "ppo",
            seed_count,
            gamma=MINECART["gamma"],
            steps=int(step_fraction * steelyard.PPO.default_steps),
            out=output_directory,
            seed_batch_size=seed_batch_size,
        )
        seconds = time.perf_counter() - start
    [results] = comparison.results.values()
    return (
        str(seed_count),
        f"{seconds:.0f}",
        f"{max(result.seconds for result in results):.0f}",
        f"{comparison.estimate(env, 'ppo').value:.3f}",
        str(len(comparison.failures)),
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES)[:2])
    parser.add_argument("--seeds", type=int, default=100, help="compared with 1; 0 for neither")
    parser.add_argument("--seed-batch-size", type=int, help="as for compare")
    parser.add_argument("--step-fraction", type=float, default=1, help="scales every run's steps")
    options = parser.parse_args()
    # The workers of `compare` need the device's memory too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(f"On {jax.devices()[0].device_kind}, with {os.process_cpu_count()} CPU cores:")

    if options.cases:
        seconds_names = "Seconds to compile", "Seconds to train"
        print_header("Case", "Steps", *seconds_names, "Steps a second", "Delivered utility")
    for name in options.cases:
        time_case(name, options.step_fraction)

    if options.seeds:
        seconds_names = "Seconds in all", "Longest run's seconds to compile and train"
        print_header("Seeds of ppo in compare", *seconds_names, "Delivered utility", "Failures")
        for seed_count in (1, options.seeds):
            print_row(*time_comparison(seed_count, options.step_fraction, options.seed_batch_size))


if __name__ == "__main__":
    main()
