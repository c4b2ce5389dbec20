"""How often a pick satisfies its lower bounds, and what a report on a very long run costs.

python benchmarks/decisions.py [--requests 100] [--steps N] [--episodes 1000000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import steelyard
from steelyard.pareto.front import Front
from steelyard.pareto.selection.choice import Choice
from steelyard.pareto.selection.unattainable import Unattainable
from steelyard.storage.csv_log import LogPosition
from steelyard.storage.run_directory import REPORT_FILENAME, RunDirectory

# Training steps and γ.
TASKS = {"resource-gathering-v0": (100_000, 0.99), "steelyard/Minecart-v0": (300_000, 0.98)}
VALIDATION_EPISODES = 1000


def sample_feasible_request(
    front: Front, true_means: np.ndarray, rng: np.random.Generator
) -> tuple:
    """Maximize one objective under lower bounds on others, which a random row satisfies.

    Each bound is uniform between that row's return and the minimum on the front.
    """
    feasible_return = true_means[rng.integers(len(true_means))]
    goal, *others = rng.permutation(len(front.objectives))
    lower_bounds = feasible_return - rng.random(len(feasible_return)) * (
        feasible_return - true_means.min(axis=0)
    )
    bounded_indices = others[: rng.integers(1, len(others) + 1)]
    return front.objectives[goal], {front.objectives[i]: lower_bounds[i] for i in bounded_indices}


def satisfies_bounds(front: Front, choice: Choice, rng: np.random.Generator) -> bool:
    counts = rng.multinomial(VALIDATION_EPISODES, choice.probabilities)
    with front.open_sampler(int(rng.integers(2**30))) as sampler:
        totals = [
            sampler.run_episodes(weights[None], np.arange(count)).totals[0]
            for weights, count in zip(choice.components, counts, strict=True)
            if count
        ]
    return bool(choice.request.constraints.are_satisfied_by(np.vstack(totals).mean(axis=0)))


def measure_bound_violations(env: str, front: Front, requests: int, mix: bool) -> str:
    rng = np.random.default_rng(2026)
    best = front.weights[front.non_dominated]
    sampled_weights = rng.permutation(best)[:16]
    with front.open_sampler(2**30) as sampler:
        true_means = sampler.run_episodes(
            sampled_weights, np.arange(VALIDATION_EPISODES)
        ).totals.mean(axis=1)
    is_satisfied, is_satisfied_unconfirmed, episode_counts, seconds = [], [], [], []
    for seed in range(requests):
        goal, lower_bounds = sample_feasible_request(front, true_means, rng)
        start = time.perf_counter()
        try:
            choice = front.pick(goal, lower_bounds, mix=mix, seed=seed)
        except Unattainable:
            continue
        seconds.append(time.perf_counter() - start)
        episode_counts.append(choice.episodes_played)
        is_satisfied.append(satisfies_bounds(front, choice, rng))
        try:
            unconfirmed = front.pick(goal, lower_bounds, mix=mix, confirm=False)
            is_satisfied_unconfirmed.append(satisfies_bounds(front, unconfirmed, rng))
        except Unattainable:
            is_satisfied_unconfirmed.append(False)
    return (
        f"| {env} | {'yes' if mix else 'no'} | {requests} | {sum(is_satisfied)} "
        f"| {is_satisfied.count(False)} | {requests - len(is_satisfied)} "
        f"| {sum(is_satisfied_unconfirmed)} | {np.median(episode_counts):,.0f} "
        f"| {np.median(seconds):.1f} |"
    )


def measure_report_time(run: Path, episodes: int) -> str:
    """Times the whole command on a copy of a run whose log is resampled to `episodes` rows."""
    source, resampled = RunDirectory(run), RunDirectory(run.with_name("long"))
    log = source.load_episodes()
    table = log.to_table()[np.sort(np.random.default_rng(0).integers(len(log), size=episodes))]
    table[:, 0] = table[:, 2].cumsum()
    with resampled.create_run(source.load_settings()):
        file = resampled.get_episode_log_file()
        file.truncate(LogPosition())
        file.append(file.layout.parse_table(table))
        resampled.save_front(source.load_front())
    command = [
        sys.executable,
        "-c",
        "from steelyard.cli import main; main()",
        "report",
        resampled.path,
    ]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    megabytes = (resampled.path / REPORT_FILENAME).stat().st_size / 1e6
    return f"| {episodes:,} | {seconds:.1f} | {megabytes:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--steps", type=int, help="training steps, instead of each task's own")
    parser.add_argument("--episodes", type=int, default=1_000_000, help="in the report's run")
    parser.add_argument("--mix", action="store_true", help="allow mixtures")
    options = parser.parse_args()
    print(
        "| Environment | Mixtures | Requests | Satisfied | Violated | Unattainable "
        "| Satisfied if unconfirmed | Median episodes | Median seconds |\n" + "|---" * 9 + "|"
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        for index, (env, (steps, gamma)) in enumerate(TASKS.items()):
            out = Path(temporary_directory, str(index))
            steps = options.steps or steps
            run = steelyard.train(env, steps=steps, gamma=gamma, out=out, progress=False)
            print(
                measure_bound_violations(env, run.front, options.requests, options.mix), flush=True
            )
        print("\n| Episodes in the run | Seconds to report | MB |\n|---|---|---|")
        print(measure_report_time(out, options.episodes))


if __name__ == "__main__":
    main()
