"""Matplotlib figures of a Pareto front."""

import io
from itertools import combinations, cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size

from steelyard.formatting import escape_control_characters, format_quantity
from steelyard.objectives import Objective
from steelyard.pareto.fonts import get_font_options, make_renderable
from steelyard.pareto.front_data import FrontData
from steelyard.pareto.geometry import find_varying_objectives, scale_to_unit_range
from steelyard.pareto.view import FrontView

DOMINATED_COLOR, NON_DOMINATED_COLOR, REFERENCE_COLOR = "#b8bec7", "#1668b8", "#c2570c"
BASELINE_COLORS = ("#b3261e", "#1b7f4b", "#7a3fb0", "#222222", "#9a7400")
BASELINE_MARKERS = "D^sXPv*"
MAX_LABEL_WIDTH = 32
LEGEND_ROW_INCHES = 0.25


class _Series(NamedTuple):
    points: np.ndarray
    label: str
    color: str
    marker: str = "o"
    size: float = 5
    is_reference: bool = False
    intervals: np.ndarray | None = None


def save_front_figure(front: FrontData, path: Path | str) -> None:
    """Write the figure in the format of the suffix of `path`, without importing pyplot."""
    buffer = io.BytesIO()
    draw_front(front, Figure(dpi=110)).savefig(buffer, format=Path(path).suffix[1:] or "png")
    Path(path).write_bytes(buffer.getvalue())


def draw_front(front: FrontData, figure: Figure, discounted: bool = False) -> Figure:
    """A stored front without totals is drawn discounted."""
    view = front.get_view(discounted or None)
    series, specs = _make_series(front, view), front.objective_specs
    labels = [item.label for item in series]
    legend_columns = 3 if max(map(cell_len, labels)) <= 22 else 2
    legend_height = LEGEND_ROW_INCHES * -(-len(series) // legend_columns)
    names = [_format_axis_label(spec, number) for number, spec in enumerate(specs, 1)]
    directed_names = [
        f"{name}\n{'higher' if spec.sign > 0 else 'lower'} is better"
        for name, spec in zip(names, specs, strict=True)
    ]
    title = view.description
    if len(names) == 2:
        _set_size(figure, (7, 5.2 + legend_height), (1.15, 0.85 + legend_height, 0.3, 0.5))
        _draw_scatter(figure.add_subplot(), series, directed_names, (0, 1))
    elif len(names) == 3:
        _set_size(figure, (10, 8.3 + legend_height), (1.15, 0.85 + legend_height, 0.3, 0.55))
        figure.subplots_adjust(wspace=0.32, hspace=0.3)
        axes = figure.add_subplot(2, 2, 1, projection="3d", azim=40, elev=22)
        _draw_scatter(axes, series, names, (0, 1, 2))
        for index, pair in enumerate(combinations(range(3), 2), start=2):
            _draw_scatter(figure.add_subplot(2, 2, index), series, directed_names, pair)
    else:
        size = (float(np.clip(1.4 * len(names), 7, 30)), 5.2 + legend_height)
        _set_size(figure, size, (0.35, 0.95 + legend_height, 0.25, 0.7))
        _draw_parallel_coordinates(figure.add_subplot(), series, names, view.signs)
        title += "\nThe best value is at the top of each axis"
    figure.suptitle(title, fontsize=11)
    # Explicit labels, since Matplotlib omits those of artists that start with an underscore.
    handles = list(figure.axes[-1].lines)
    legend = figure.legend(handles, labels, loc="lower center", ncols=legend_columns, frameon=False)
    for text in legend.texts:
        text.set(**get_font_options(text.get_text()))
    return figure


def _set_size(figure: Figure, size: tuple[float, float], margins: tuple[float, ...]) -> None:
    """Fixed margins in inches (left, bottom, right, top): a layout engine would draw twice."""
    figure.set_size_inches(size)
    left, bottom, right, top = np.divide(margins, size * 2)
    figure.subplots_adjust(left, bottom, 1 - right, 1 - top)


def _make_series(front: FrontData, view: FrontView) -> list[_Series]:
    rows = view.non_dominated
    series = [
        _Series(
            view.means[rows], "non-dominated", NON_DOMINATED_COLOR, intervals=view.intervals[rows]
        )
    ]
    # Noisy rows with few episodes would look better than the selected ones, by chance.
    if not (view.stds > 0).any() or front.episodes.min() >= front.episodes[rows].min():
        series.insert(0, _Series(view.means, "all evaluated weights", DOMINATED_COLOR))
    if view.reference is not None:
        label = _format_label(front.reference_label or "reference", "reference")
        series.append(_Series(view.reference, label, REFERENCE_COLOR, size=9, is_reference=True))
    styles = zip(cycle(BASELINE_COLORS), cycle(BASELINE_MARKERS))
    for number, (name, means) in enumerate(view.baseline_means.items(), 1):
        baseline = front.baselines[name]
        text = baseline.description if baseline.kind == "constant" else name
        label = _format_label(text, f"baseline {number}")
        series.append(_Series(means[None], label, *next(styles), size=9))
    return series


def _draw_scatter(
    axes: Any, series: list[_Series], names: list[str], columns: tuple[int, ...]
) -> None:
    for item in series:
        points = item.points[:, columns].T
        fill_style = "none" if item.is_reference else "full"
        # The front is on top, so that an equal baseline's larger marker does not hide it.
        layer = 2 if item.intervals is None else 3
        axes.plot(
            *points,
            item.marker,
            color=item.color,
            markersize=item.size,
            fillstyle=fill_style,
            zorder=layer,
        )
        if item.intervals is not None and len(columns) == 2:
            style = {"color": item.color, "alpha": 0.35, "linewidth": 1}
            axes.hlines(points[1], *item.intervals[:, columns[0]].T, **style)
            axes.vlines(points[0], *item.intervals[:, columns[1]].T, **style)
    for axis, column in zip("xyz", columns, strict=False):
        getattr(axes, f"set_{axis}label")(names[column], **get_font_options(names[column]))
    axes.locator_params(nbins=5)
    axes.grid(alpha=0.25)


def _draw_parallel_coordinates(
    axes: Axes, series: list[_Series], names: list[str], signs: np.ndarray
) -> None:
    values = np.vstack([item.points for item in series]) * signs
    heights = np.where(find_varying_objectives(values), scale_to_unit_range(values), 0.5)
    positions = np.arange(len(names))
    ends = np.cumsum([len(item.points) for item in series])
    for item, lines in zip(series, np.split(heights, ends[:-1]), strict=True):
        # NaN separates the points' polylines, so that a series is one artist.
        axes.plot(
            np.tile(np.r_[positions, np.nan], len(lines)),
            np.c_[lines, np.full(len(lines), np.nan)].ravel(),
            color=item.color,
            alpha=float(np.clip(25 / len(lines), 0.35, 0.9)),
            linewidth=2 if len(lines) == 1 else 1.1,
            linestyle="--" if item.is_reference else "-",
            marker=item.marker if 1 in lines.shape else "",
        )
    axes.vlines(positions, 0, 1, color="0.3", linewidth=0.8)
    for index, (column, sign) in enumerate(zip(values.T, signs, strict=True)):
        axes.text(index, 1.03, format_quantity(sign * column.max()), ha="center", va="bottom")
        axes.text(index, -0.03, format_quantity(sign * column.min()), ha="center", va="top")
    axes.set(xlim=(-0.4, len(names) - 0.6), ylim=(-0.09, 1.09), yticks=[], frame_on=False)
    rotation = 20 if max(map(cell_len, names)) > 15 else 0
    axes.set_xticks(positions, names, rotation=rotation, **get_font_options("".join(names)))
    axes.tick_params(length=0)


def _format_axis_label(objective: Objective, number: int) -> str:
    """The name is shortened apart from the unit, so that the unit stays visible."""
    name = _format_label(objective.name, f"objective {number}")
    return f"{name} ({_format_label(objective.unit, 'unit')})" if objective.unit else name


def _format_label(name: str, fallback: str) -> str:
    text = make_renderable(escape_control_characters(name), fallback)
    if cell_len(text) > MAX_LABEL_WIDTH:
        text = set_cell_size(text, MAX_LABEL_WIDTH - 1) + "…"
    # Matplotlib would typeset anything between two dollar signs as mathematics.
    return text.replace("$", r"\$")
