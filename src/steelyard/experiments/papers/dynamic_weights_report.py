"""The tables and figures of the dynamic-weights experiment."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from steelyard.experiments.figures import add_legend, create_figure, draw_curves, encode_png
from steelyard.experiments.html_report import write_html_report
from steelyard.experiments.jobs import Result, describe_failures
from steelyard.experiments.statistics import Estimate, compute_estimate
from steelyard.formatting import Table
from steelyard.storage.atomic import write_atomically
from steelyard.storage.run_directory import RunDirectory

OUR_METHOD = "ours"
REPLAY_VARIANTS = ("standard", "diverse")


class Condition(NamedTuple):
    schedule: str
    method: str
    replay: str


FinishedRuns = Mapping[Condition, Mapping[int, Result]]
"""Results by condition and seed."""


def compute_metrics(result: Result) -> dict[str, float]:
    """Regret over the whole run ("overall") and its last quarter ("final"), and throughput.

    An agent stuck in a loop ends few episodes, so its regret sum alone would be misleadingly low.
    """
    regret, episode_counts = result.measured["regret"], result.measured["episodes"]
    metrics = {"steps_per_second": float(result.measured["speed"])}
    for period, start in (("overall", 0), ("final", len(regret) * 3 // 4)):
        total, count = regret[-1] - regret[start], episode_counts[-1] - episode_counts[start]
        metrics[f"{period}_regret_sum"] = total
        metrics[f"{period}_regret_mean"] = total / count if count else np.nan
        metrics[f"{period}_episode_count"] = count
    return metrics


def write_results(groups: Mapping[Condition, list[Result]], output_directory: Path) -> str:
    """Writes tables.md, the figures and report.html, and returns the tables as text."""
    runs = {
        condition: finished
        for condition, group in groups.items()
        if (finished := {result.job.seed: result for result in group if not result.error})
    }
    results = [result for group in groups.values() for result in group]
    job = results[0].job
    caption = (
        f"{job.env}, {job.steps:,} steps, returns discounted by γ = {job.gamma:g}. "
        "Brackets contain 95% bootstrap intervals over seeds. Lower regret is better."
    )
    schedules = list(dict.fromkeys(condition.schedule for condition in runs))
    tables = [_build_regret_table(runs, schedule) for schedule in schedules]
    tables += [_build_replay_effect_table(runs), _build_regret_ratio_table(runs)]
    tables = [table for table in tables if len(table.rows) > 1]
    figures = {f"regret-{schedule}.png": _plot_regret(runs, schedule) for schedule in schedules}
    if scatter := _plot_stored_returns(runs, schedules[0]):
        figures["stored-returns.png"] = scatter
    failures = describe_failures(results)
    text = "\n\n".join([caption, *[table.to_markdown() for table in tables], failures]).strip()

    write_atomically(output_directory / "tables.md", f"{text}\n".encode())
    for name, figure in figures.items():
        write_atomically(output_directory / name, encode_png(figure))
    report_path = output_directory / "report.html"
    write_html_report(
        report_path, "Dynamic weights", [caption, failures, *figures.values(), *tables]
    )
    return f"{text}\n\nCurves and stored returns: {report_path}"


def _estimate_paired_contrast(
    treatment: Mapping[int, Result],
    baseline: Mapping[int, Result],
    metric: str,
    contrast: Callable[[float, float], float],
    statistic: str,
) -> Estimate:
    """Pairs the runs by seed, since a seed determines the sequence of weights."""
    values = [
        contrast(compute_metrics(result)[metric], compute_metrics(baseline[seed])[metric])
        for seed, result in treatment.items()
        if seed in baseline
    ]
    return compute_estimate(values, statistic)


def _build_regret_table(runs: FinishedRuns, schedule: str) -> Table:
    header = ["Method", "Replay", "Seeds", "Whole run", "Per episode", "Episodes"]
    rows = [[*header, "Last quarter", "Per episode", "Episodes"]]
    for condition, results in runs.items():
        if condition.schedule == schedule:
            seed_metrics = [compute_metrics(result) for result in results.values()]
            row = [condition.method, condition.replay, str(len(results))]
            for period in ("overall", "final"):
                total, mean, count = (
                    compute_estimate([metrics[f"{period}_{name}"] for metrics in seed_metrics])
                    for name in ("regret_sum", "regret_mean", "episode_count")
                )
                row += [total.to_text(",.0f"), mean.to_text(".3f"), f"{count.value:,.0f}"]
            rows.append(row)
    return Table(f"Regret under {schedule} changes (medians)", rows)


def _build_replay_effect_table(runs: FinishedRuns) -> Table:
    columns: list[tuple[str, Callable[[float, float], float], str]] = [
        ("overall_regret_sum", np.subtract, "+,.0f"),
        ("overall_regret_mean", np.subtract, "+.3f"),
        ("final_regret_mean", np.subtract, "+.3f"),
        ("steps_per_second", lambda diverse, standard: diverse / standard - 1, "+.0%"),
    ]
    rows = [["Schedule", "Method", "Regret", "Per episode", "Per episode, last quarter", "Speed"]]
    for condition in sorted(runs, key=lambda condition: condition.schedule, reverse=True):
        baseline = runs.get(condition._replace(replay="standard"))
        if condition.replay == "diverse" and baseline:
            row = [condition.schedule, condition.method]
            for metric, contrast, format_spec in columns:
                effect = _estimate_paired_contrast(
                    runs[condition], baseline, metric, contrast, "mean"
                )
                row.append(effect.to_text(format_spec))
            rows.append(row)
    return Table("Diverse minus standard replay (means of paired seeds)", rows)


def _build_regret_ratio_table(runs: FinishedRuns) -> Table:
    rows = [["Schedule", "Our replay", "Regret", "Per episode", "Per episode, last quarter"]]
    for condition, results in runs.items():
        baseline = runs.get(Condition(condition.schedule, "cn", "diverse"))
        if condition.method == OUR_METHOD and baseline:
            row = [condition.schedule, condition.replay]
            for metric in ("overall_regret_sum", "overall_regret_mean", "final_regret_mean"):
                ratio = _estimate_paired_contrast(results, baseline, metric, np.divide, "median")
                row.append(ratio.to_text(".2f"))
            rows.append(row)
    title = "Our regret over that of the paper's CN with diverse replay (medians of paired seeds)"
    return Table(title, rows)


def _plot_regret(runs: FinishedRuns, schedule: str) -> Figure:
    title = f"Regret under {schedule} changes: medians, with 95% intervals"
    figure = create_figure(title, height=7.5)
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    methods = list(dict.fromkeys(condition.method for condition in runs))
    for replay, (sum_axes, mean_axes) in zip(REPLAY_VARIANTS, grid.T, strict=True):
        sums, means = {}, {}
        for method in methods:
            if results := list(runs.get(Condition(schedule, method, replay), {}).values()):
                regret, episode_counts = (
                    np.array([result.measured[name] for result in results])
                    for name in ("regret", "episodes")
                )
                steps = np.linspace(0, results[0].steps, regret.shape[1])
                sums[method] = steps, compute_estimate(regret)
                mean = regret / np.where(episode_counts, episode_counts, np.nan)
                means[method] = steps, compute_estimate(mean)
        draw_curves(sum_axes, sums, methods)
        draw_curves(mean_axes, means, methods)
        sum_axes.set_title(f"{replay} replay")
        mean_axes.set_xlabel("steps")
    grid[0, 0].set_ylabel("cumulative regret")
    grid[1, 0].set_ylabel("regret per episode so far")
    add_legend(figure)
    return figure


def _plot_stored_returns(runs: FinishedRuns, schedule: str) -> Figure | None:
    results = {
        replay: result
        for replay in REPLAY_VARIANTS
        if (result := runs.get(Condition(schedule, "cn", replay), {}).get(0))
    }
    if len(results) < len(REPLAY_VARIANTS):
        return None
    objectives = RunDirectory(results["standard"].output_directory).load_settings()["objectives"]
    returns_by_replay = {replay: result.measured["stored"] for replay, result in results.items()}
    all_returns = np.concatenate(list(returns_by_replay.values()))
    title = f"Discounted returns in CN's replay after {schedule} changes, seed 0"
    figure = create_figure(title, height=5)
    projection = "3d" if len(objectives) == 3 else None
    for index, (replay, returns) in enumerate(returns_by_replay.items(), start=1):
        axes: Any = figure.add_subplot(1, 2, index, projection=projection)
        axes.scatter(*all_returns.T, s=0)  # Gives both panels the same axis limits.
        axes.scatter(*returns.T, s=10, color="C0", alpha=0.6)
        axes.set(**{f"{axis}label": name for axis, name in zip("xyz", objectives, strict=False)})
        axes.set_title(f"{replay} replay: {len(returns):,} episodes")
    return figure
