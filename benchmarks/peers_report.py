"""The tables and plots of peers.py, from its saved runs."""

import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from steelyard.formatting import format_text_table

STEELYARD = "steelyard"
TOLERANCE = 0.01
"""The relative tolerance for reaching a utility, so that noise on a plateau costs no time."""

Run = dict[str, Any]
Curve = list[dict[str, float]]


def group_curves(runs: list[Run]) -> dict[str, list[Curve]]:
    """For each algorithm, one curve per seed. Steelyard's budgets are joined into one curve."""
    joined: dict[str, dict[int, Curve]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: (run["algorithm"] != STEELYARD, run["steps"])):
        # Of a peer's runs with one seed, the one with the largest budget is used.
        before = joined[run["algorithm"]][run["seed"]] if run["algorithm"] == STEELYARD else []
        joined[run["algorithm"]][run["seed"]] = before + run["points"]
    return {name: list(seeds.values()) for name, seeds in joined.items()}


def get_best_utility(seeds: list[Curve]) -> float:
    return median(max(point["delivered"] for point in curve) for curve in seeds)


def get_seconds_to_reach(utility: float, seeds: list[Curve]) -> float:
    target = utility - TOLERANCE * abs(utility)
    return median(
        min((point["seconds"] for point in curve if point["delivered"] >= target), default=math.inf)
        for curve in seeds
    )


def format_speedup(utility: float, theirs: float, ours: list[Curve]) -> list[str]:
    seconds = get_seconds_to_reach(utility, ours)
    if math.isinf(seconds):
        return [f"{utility:.4g}", f"{theirs:.0f} s", "not reached", ""]
    return [f"{utility:.4g}", f"{theirs:.0f} s", f"{seconds:.1f} s", f"{theirs / seconds:.1f}×"]


def format_tables(runs: list[Run]) -> str:
    first, algorithms = runs[0], group_curves(runs)
    rows = []
    for name, seeds in algorithms.items():
        last = {key: median(curve[-1][key] for curve in seeds) for key in seeds[0][0]}
        fraction = f" ({last['delivered'] / first['reference']:.0%})" if first["reference"] else ""
        algorithm_runs = [run for run in runs if run["algorithm"] == name]
        rows.append(
            [
                name,
                str(len(seeds)),
                ", ".join(sorted({str(run["cores"]) for run in algorithm_runs})),
                f"{last['steps']:,.0f} (+{last['auxiliary_steps']:,.0f})",
                f"{last['seconds']:.1f} s",
                f"{last['delivered']:.4g}{fraction}",
                f"{min(curve[-1]['delivered'] for curve in seeds):.4g}",
                f"{last['expected']:.4g}",
                ", ".join(sorted({run["ending"] for run in algorithm_runs})),
            ]
        )
    header = ["Algorithm", "Seeds", "Cores", "Steps (+ own evaluation)", "Time", "Delivered"]
    title = f"### {first['env']}, γ {first['gamma']}"
    if first["reference"]:
        title += f" ({first['reference_label']}: {first['reference']:.4g})"
    parts = [
        title,
        format_text_table([[*header, "Worst seed", "Expected", "Ending"], *rows], markdown=True),
    ]
    ours = algorithms.pop(STEELYARD, None)
    if ours and algorithms:
        rows = [
            [
                n,
                *format_speedup(
                    get_best_utility(s), get_seconds_to_reach(get_best_utility(s), s), ours
                ),
            ]
            for n, s in algorithms.items()
        ]
        best_utility = max(map(get_best_utility, algorithms.values()))
        min_seconds = min(
            get_seconds_to_reach(best_utility, seeds) for seeds in algorithms.values()
        )
        rows.append(["any setting", *format_speedup(best_utility, min_seconds, ours)])
        header = [
            "Peer",
            "Its best delivered",
            f"Within {TOLERANCE:.0%} after",
            "Steelyard",
            "Speedup",
        ]
        parts.append(format_text_table([header, *rows], markdown=True))
    return "\n\n".join(parts) + "\n"


def plot_curves(by_env: dict[str, list[Run]], path: Path) -> None:
    figure = Figure(figsize=(10, 2.6 * len(by_env) + 0.4), layout="constrained")
    grid = figure.subplots(len(by_env), 2, squeeze=False, sharey="row")
    names = sorted({run["algorithm"] for runs in by_env.values() for run in runs} - {STEELYARD})
    colors = {STEELYARD: "black"} | {name: f"C{index}" for index, name in enumerate(names)}
    for row, (env, runs) in zip(grid, by_env.items(), strict=True):
        for axes, key in zip(row, ("seconds", "steps"), strict=True):
            for name, seeds in group_curves(runs).items():
                stages = list(zip(*seeds, strict=False))
                x = [median(point[key] for point in stage) for stage in stages]
                y = [[point["delivered"] for point in stage] for stage in stages]
                axes.plot(x, list(map(median, y)), ".-", color=colors[name], label=name)
                low, high = list(map(min, y)), list(map(max, y))
                axes.fill_between(x, low, high, color=colors[name], alpha=0.15, linewidth=0)
            if runs[0]["reference"]:
                axes.axhline(runs[0]["reference"], color="grey", linestyle=":")
            axes.set(xscale="log", xlabel=key)
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
        row[0].set_title(f"{env}, γ {runs[0]['gamma']}", loc="left")
        row[0].set_ylabel("delivered utility")
        row[1].legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    figure.suptitle("Median and range over seeds")
    figure.savefig(path, dpi=90)


def write_report(out: Path) -> str:
    by_env = defaultdict(list)
    for path in sorted(out.glob("run_*.json")):
        run = json.loads(path.read_text())
        by_env[run["env"]].append(run)
    if by_env:
        plot_curves(by_env, out / "peers.png")
    return "\n".join(format_tables(runs) for runs in by_env.values())


def format_update_table(out: Path) -> str:
    """Medians over the iterations. Ratios are computed per iteration, and have quartiles."""
    if not (out / "update.json").exists():
        return ""
    ours, theirs = zip(*json.loads((out / "update.json").read_text()), strict=True)

    def get_timings(iterations: tuple[Any, ...], group: str) -> np.ndarray:
        """Seconds and operations, each (kinds, iterations)."""
        return np.array([list(iteration[group].values()) for iteration in iterations]).T

    def format_quartiles(values: np.ndarray, template: str) -> str:
        return "{1} ({0} to {2})".format(*map(template.format, np.percentile(values, [25, 50, 75])))

    seconds, operations = get_timings(ours, "matrices")
    peak, rows = (operations / seconds).max(0), []
    for shape, kinds in theirs[0].items():
        (our_seconds,), (operations,) = get_timings(ours, shape)
        peer_seconds = get_timings(theirs, shape)[0]
        rows.append(
            [
                "{} × {}, {}".format(*json.loads(shape)),
                *[
                    f"{np.median(seconds) * 1e6:,.0f} µs"
                    for seconds in (our_seconds, *peer_seconds)
                ],
                format_quartiles(
                    peer_seconds[np.median(peer_seconds, 1).argmin()] / our_seconds, "{:.1f}×"
                ),
                format_quartiles(operations / our_seconds / peak, "{:.0%}"),
            ]
        )
        header = ["Network, batch", "Steelyard", *kinds, "Speedup", "Of the matrix rate"]
    title = f"### One update, on a core that multiplies at {np.median(peak) / 1e9:.0f} GFLOP/s"
    return f"{title}\n\n{format_text_table([header, *rows], markdown=True)}\n"
