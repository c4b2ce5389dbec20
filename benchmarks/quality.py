"""Delivered utility with default settings, measured on new episodes, over several seeds.

python benchmarks/quality.py minecart-v0 --steps 300000 --gamma 0.98
"""

import argparse
import resource
import time

import numpy as np

import steelyard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13, 14, 15])
    parser.add_argument(
        "--budget", type=int, help="steps for evaluation; skips the one that ends training"
    )
    options = parser.parse_args()

    print("| Seed | Delivered | Expected | Fraction of reference | Evaluation steps | Seconds |")
    print("|---|---|---|---|---|---|")
    for seed in options.seeds:
        start_time = time.perf_counter()
        run = steelyard.train(
            options.env,
            steps=options.steps,
            gamma=options.gamma,
            seed=seed,
            progress=False,
            evaluate=not options.budget,
        )
        seconds = time.perf_counter() - start_time
        front = steelyard.evaluate(
            run.policy, options.env, seed=1000, budget=options.budget, baselines=False
        )
        fraction = np.nan if front.share is None else front.share
        print(
            f"| {seed} | {front.delivered_utility:.4g} | {front.expected_utility:.4g} "
            f"| {fraction:.1%} | {run.evaluation_steps:,} | {seconds:.0f} |",
            flush=True,
        )
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main()
