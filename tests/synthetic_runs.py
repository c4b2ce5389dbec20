"""Run directories with synthetic contents, written without training."""

import dataclasses

import numpy as np

from steelyard.objectives import Objective, get_signs
from steelyard.pareto.baseline import Baseline
from steelyard.pareto.diagnosis import Diagnosis, ValidationCurve
from steelyard.pareto.front import Front
from steelyard.pareto.totals import QUANTILE_LEVELS
from steelyard.storage.csv_log import LogPosition
from steelyard.storage.episodes import EpisodeLog
from steelyard.storage.run_directory import RunDirectory


def make_sphere_front(names, units=1.0, gamma=0.98, rows=100, noise=0.0, seed=0):
    """Each row's return is the point of the unit sphere that is optimal for its weights."""
    rng = np.random.default_rng(seed)
    scaled_weights = np.vstack([np.eye(len(names)), rng.dirichlet(np.ones(len(names)), rows)])
    optimal_returns = scaled_weights / np.linalg.norm(scaled_weights, axis=1, keepdims=True)
    weights = scaled_weights / units
    return Front(
        weights / weights.sum(axis=1, keepdims=True),
        (optimal_returns + rng.normal(0, noise, optimal_returns.shape)) * units,
        names,
        gamma,
        np.full(optimal_returns.shape, noise) * units,
        np.full(len(optimal_returns), 16),
        np.ones(len(optimal_returns), bool),
        reference=optimal_returns[:12] * units,
        reference_label="best known",
    )


def make_totals_front(specs, totals, half_widths=0.0, spreads=0.0, gamma=0.98):
    """Row i has weights proportional to (i + 1, 1, ...), and discounted returns of half its totals.

    Intervals are `totals ± half_widths`, and episodes are uniform in `totals ± spreads`.
    """
    totals = np.array(totals, float)
    weights = np.ones_like(totals)
    weights[:, 0] += np.arange(len(totals))
    returns = totals * get_signs(specs) / 2
    return Front(
        weights / weights.sum(axis=1, keepdims=True),
        returns,
        tuple(spec.name for spec in specs),
        gamma,
        np.zeros_like(totals),
        np.full(len(totals), 100),
        np.ones(len(totals), bool),
        reference=2 * returns,
        reference_label="best known",
        objective_specs=specs,
        totals=totals,
        total_intervals=_make_intervals(totals, half_widths),
        total_quantiles=totals[..., None] + np.multiply.outer(spreads, 2 * QUANTILE_LEVELS - 1),
        lengths=np.full(len(totals), 24),
        early_termination_rates=np.full(len(totals), 0.25),
    )


def add_baseline(front, name, totals, relations, kind="user", half_widths=0.0):
    """`relations` has one entry for each row of `front`."""
    totals = np.array(totals, float)
    baseline = Baseline(
        name=name,
        kind=kind,
        description="always action 3" if kind == "constant" else "",
        totals=totals,
        total_intervals=_make_intervals(totals, half_widths),
        total_stds=np.zeros_like(totals),
        returns=totals * front.signs / 2,
        episodes=100,
        length=24.0,
        early_termination_rate=0.0,
        rows=np.arange(len(front)),
        differences=front.totals - totals,
        difference_intervals=_make_intervals(front.totals - totals, half_widths),
        relations=tuple(relations),
        utility_gain=0.2,
        utility_gain_interval=(0.1, 0.3),
        is_outperformed=True,
        conclusion=f"The conclusion about {name}.",
    )
    return dataclasses.replace(front, baselines={**front.baselines, name: baseline})


def make_diagnosis(verdict="improving", evidence=("The last policy is the best.", "It rose.")):
    utilities = np.array([0.2, 0.5, 0.8, 0.7])
    curve = ValidationCurve(
        steps=np.array([1250, 2500, 3750, 5000]),
        utilities=utilities,
        intervals=_make_intervals(utilities, 0.05),
        selected_step=3750,
    )
    return Diagnosis(verdict=verdict, evidence=evidence, curve=curve, suggested_steps=10_000)


def _make_intervals(means, half_widths):
    return means[..., None] + np.multiply.outer(half_widths, [-1, 1])


def write_run(
    path, objectives, front=None, episodes=500, gamma=0.98, env="Sphere-v0", diagnosis=None, **extra
):
    """`objectives` are names or `Objective`s, and `extra` overrides the settings."""
    directory = RunDirectory(path)
    specs = [Objective(item) if isinstance(item, str) else item for item in objectives]
    names = [spec.name for spec in specs]
    settings = {
        "agent": "cn",
        "options": {"hidden": [128, 128], "replay": "prioritized"},
        "env": env,
        "env_factory": {},
        "gamma": gamma,
        "seed": 0,
        "steps": 10 * episodes + 1,
        "num_envs": 8,
        "has_external_weights": False,
        "env_digests": {},
        "env_changes": [],
        "objectives": names,
        "spaces": {"objectives": names, "objective_specs": list(map(dataclasses.asdict, specs))},
        "schedule": "random",
        "has_regret": True,
        "has_totals": False,
        "versions": {"steelyard": "0.1.0"},
    }
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(len(names)), episodes)
    utilities = np.linspace(0, 1, episodes) ** 0.3 * rng.uniform(0.9, 1, episodes)
    steps, lengths = 10 * np.arange(1, episodes + 1), np.full(episodes, 10)
    returns = np.tile(utilities[:, None], len(names))
    with directory.create_run(settings | extra):
        log = directory.get_episode_log_file()
        log.truncate(LogPosition())
        log.append(EpisodeLog(steps, steps / 1000, lengths, weights, returns, 1 - utilities))
        if front is not None:
            directory.save_front(front, diagnosis)
    return directory.path
