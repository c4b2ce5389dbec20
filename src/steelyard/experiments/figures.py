"""Matplotlib figures of curves with confidence bands."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from steelyard.experiments.statistics import Estimate, compute_estimate
from steelyard.formatting import escape_control_characters
from steelyard.pareto.fonts import get_font_options, make_renderable

MAX_LEARNING_CURVES = 16
_COLORS = matplotlib.color_sequences["tab10"]
_LINE_STYLES = ("-", "--", ":", "-.")


def create_figure(title: str, height: float = 4.2) -> Figure:
    figure = Figure(figsize=(11, height), layout="constrained")
    title = escape_control_characters(title)
    figure.suptitle(title, parse_math=False, **get_font_options(title))
    return figure


def encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def draw_curves(
    axes: Any, curves: Mapping[str, tuple[Any, Estimate]], names: Sequence[str], **options: Any
) -> None:
    """Lines with confidence bands. A curve's index in `names` selects its color and line style."""
    for name, (x, y) in curves.items():
        style_index, color_index = divmod(names.index(name), len(_COLORS))
        color, line_style = _COLORS[color_index], _LINE_STYLES[style_index % len(_LINE_STYLES)]
        # Matplotlib omits a label that starts with "_" from the legend, hence the leading space.
        label = f" {escape_control_characters(name):.50}"
        axes.plot(x, y.value, label=label, color=color, linestyle=line_style, **options)
        axes.fill_between(x, y.low, y.high, color=color, alpha=0.15, linewidth=0)
    axes.grid(alpha=0.3)


def add_legend(figure: Figure) -> None:
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    legend = figure.legend(handles=list(lines.values()), loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, **get_font_options(text.get_text()))


def plot_learning_curves(
    curves_by_agent: Mapping[str, Sequence[np.ndarray]], env: str, env_index: int, statistic: str
) -> Figure | None:
    """Plots each agent's `Result.curve`s, aggregated over seeds. Returns None if there are none."""
    curves = {
        make_renderable(escape_control_characters(agent), f"agent in row {row}"): seed_curves
        for row, (agent, seed_curves) in enumerate(curves_by_agent.items(), 1)
        if seed_curves and all(map(len, seed_curves))
    }
    if not curves:
        return None
    env = make_renderable(escape_control_characters(env), f"Environment {env_index + 1}")
    title = f"{env}: learning curves, before calibration"
    if len(curves) > MAX_LEARNING_CURVES:
        ranking = sorted(curves, key=lambda agent: -np.mean([c[-1, 2] for c in curves[agent]]))
        curves = {agent: curves[agent] for agent in ranking[:MAX_LEARNING_CURVES]}
        title += f" (the top {MAX_LEARNING_CURVES} by final utility)"
    figure = create_figure(title)
    panels = figure.subplots(1, 2, sharey=True)
    for x_column, x_label in enumerate(["steps", "training seconds"]):
        lines = {
            agent: _aggregate_curves(seed_curves, x_column, statistic)
            for agent, seed_curves in curves.items()
        }
        draw_curves(panels[x_column], lines, list(curves), marker=".")
        panels[x_column].set_xlabel(x_label)
    panels[0].set_ylabel("delivered utility")
    add_legend(figure)
    return figure


def _aggregate_curves(
    curves: Sequence[np.ndarray], x_column: int, statistic: str
) -> tuple[np.ndarray, Estimate]:
    """For each point, the median of `x_column` and the estimate of utility over seeds."""
    steps = max(curves, key=len)[:, 0]
    x, y = (
        [np.interp(steps, curve[:, 0], curve[:, column]) for curve in curves]
        for column in (x_column, 2)
    )
    return np.median(x, axis=0), compute_estimate(y, statistic)
