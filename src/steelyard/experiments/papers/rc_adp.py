"""The experiment of Oubbati et al.: 120 runs in Landmarks, each with its own fixed weights."""

import io
import itertools
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from steelyard.agents.rc_adp import RCADP
from steelyard.envs.adapter import GymnasiumAdapter
from steelyard.envs.landmarks import Landmarks
from steelyard.envs.landmarks_optimum import compute_optimal_scalarized_returns
from steelyard.errors import SteelyardError
from steelyard.evaluation.evaluate import evaluate
from steelyard.experiments.jobs import Job, describe_failures, run_job_groups
from steelyard.formatting import format_text_table
from steelyard.policy.policy import Policy
from steelyard.runs.result import Run
from steelyard.storage.atomic import write_atomically
from steelyard.storage.csv_files import write_csv

ENV_ID = "steelyard/Landmarks-v0"
WEIGHTS = np.random.default_rng(120).dirichlet(np.ones(3), 120)
EXAMPLE_WEIGHTS = np.array([[0.86, 0.73, 0.81], [0.04, 0.17, 0.87]])
ONLINE_STEPS = 5_000
EVALUATION_EPISODES = 8


def reproduce(out: str | Path, cluster: Any = None, runs: int = len(WEIGHTS)) -> str:
    """Writes figures 2 to 5 and each run's returns under `out`, and returns the table."""
    output_directory, weights = Path(out).expanduser(), WEIGHTS[:runs]
    groups = {
        "online": make_fixed_weight_jobs("online", RCADP.online(), weights),
        "paper": make_fixed_weight_jobs("paper", RCADP.paper(), weights),
        "example": make_fixed_weight_jobs(
            "example", RCADP.online(), EXAMPLE_WEIGHTS, _measure_trajectory
        ),
        "default": [Job("default", ENV_ID, RCADP(), evaluate=False, measure=_measure_all_weights)],
    }
    results = run_job_groups(groups, output_directory / "runs", cluster)
    if failures := describe_failures(list(itertools.chain(*results.values()))):
        raise SteelyardError(f"{failures}\nRun the command again to retry them.")

    returns = {
        name: np.vstack([result.measured["returns"] for result in results[name]])[:runs]
        for name in ("paper", "online", "default")
    }
    optimum = compute_optimal_scalarized_returns(Landmarks(), weights)
    ratios = {name: (weights * rows).sum(1) / optimum for name, rows in returns.items()}
    trajectories = {
        "online": [result.measured["path"] for result in results["example"]],
        "default": list(results["default"][0].measured["paths"]),
    }
    _save_figures(output_directory, returns["online"], trajectories)
    columns = [f"{kind}_{number}" for kind in ("weight", "return") for number in (1, 2, 3)]
    write_csv(
        output_directory / "returns.csv",
        ["configuration", *columns, "share_of_optimal"],
        (
            [name, *row]
            for name in returns
            for row in np.column_stack([weights, returns[name], ratios[name]]).tolist()
        ),
    )
    table = format_optimality_table(ratios)
    write_atomically(output_directory / "table.md", f"{table}\n".encode())
    return table


def make_fixed_weight_jobs(
    name: str, agent: RCADP, weights: np.ndarray, measure: Any = None
) -> list[Job]:
    """One job for each row of `weights`, seeded with the row's index."""
    return [
        Job(
            f"{name}/{index}",
            ENV_ID,
            agent,
            seed=index,
            steps=ONLINE_STEPS,
            weights=row,
            evaluate=False,
            measure=measure or _measure_returns,
        )
        for index, row in enumerate(weights.tolist())
    ]


def evaluate_undiscounted_returns(
    policy: Policy, weights: np.ndarray, env: Any = ENV_ID
) -> np.ndarray:
    return evaluate(
        policy, env, gamma=1.0, episodes=EVALUATION_EPISODES, weights=weights, baselines=False
    ).returns


def record_trajectory(policy: Policy, weights: np.ndarray) -> np.ndarray:
    """The positions of one episode, padded with NaN if the agent leaves the arena."""
    landmarks = Landmarks()
    env: gymnasium.Env = GymnasiumAdapter(landmarks)
    positions = np.full((landmarks.time_limit + 1, 2), np.nan)
    observation, _ = env.reset(seed=0)
    positions[0] = landmarks.start
    policy.reset()
    for step in range(landmarks.time_limit):
        heading = policy.act(observation, weights)
        observation, _, terminated, _, _ = env.step(heading)
        positions[step + 1] = landmarks.compute_next_position(positions[step], heading)
        if terminated:
            break
    return positions


def format_optimality_table(ratios_by_name: dict[str, np.ndarray]) -> str:
    """Summarizes each configuration's ratios of utility to optimal utility, in Markdown."""
    rows = [["Configuration", "Mean fraction of optimal", "Worst", "At least 0.95"]]
    for name, ratios in ratios_by_name.items():
        near_optimal = f"{(ratios >= 0.95).sum()} of {ratios.size}"
        rows.append([name, f"{ratios.mean():.3f}", f"{ratios.min():.3f}", near_optimal])
    return format_text_table(rows, markdown=True)


def _measure_returns(run: Run) -> dict[str, np.ndarray]:
    return {"returns": evaluate_undiscounted_returns(run.policy, run.episodes.weights[-1])}


def _measure_trajectory(run: Run) -> dict[str, np.ndarray]:
    return {"path": record_trajectory(run.policy, run.episodes.weights[-1])}


def _measure_all_weights(run: Run) -> dict[str, np.ndarray]:
    return {
        "returns": evaluate_undiscounted_returns(run.policy, WEIGHTS),
        "paths": np.stack([record_trajectory(run.policy, weights) for weights in EXAMPLE_WEIGHTS]),
    }


def _save_figures(
    directory: Path, returns: np.ndarray, trajectories: dict[str, list[np.ndarray]]
) -> None:
    # Worker processes import this module, and do not need Matplotlib.
    from steelyard.experiments.papers import rc_adp_figures

    figures = {
        "figure-2-utilities": rc_adp_figures.plot_rewards(Landmarks()),
        "figure-3-front": rc_adp_figures.plot_front(returns),
        "figure-4-projections": rc_adp_figures.plot_projections(returns),
        "figure-5-trajectories": rc_adp_figures.plot_trajectories(
            Landmarks(), EXAMPLE_WEIGHTS, trajectories
        ),
    }
    for name, figure in figures.items():
        for extension in ("png", "pdf"):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=extension, dpi=150)
            write_atomically(directory / f"{name}.{extension}", buffer.getvalue())
