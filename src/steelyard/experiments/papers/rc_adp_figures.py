"""Reproductions of figures 2 to 5 of Oubbati et al."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steelyard.envs.landmarks import ARENA_SIZE, LANDMARK_POSITIONS, Landmarks
from steelyard.pareto.geometry import non_dominated

RED, BLACK = "#d1262b", "#222222"
_COORDINATES = np.linspace(0, ARENA_SIZE, 321, dtype=np.float32)
_GRID = np.stack(np.meshgrid(_COORDINATES, _COORDINATES), axis=-1)


def plot_rewards(env: Landmarks) -> Figure:
    figure = Figure((5.4, 4.8), layout="constrained")
    axes = figure.add_subplot()
    max_rewards = np.asarray(env.compute_rewards(_GRID)).max(-1)
    figure.colorbar(_draw_arena(axes, env, max_rewards), label="Highest utility", shrink=0.85)
    for number, (x, y) in enumerate(env.peaks, 1):
        axes.text(x, y, f"$U_{number}$", ha="center", va="center", color="white", size=12)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_front(returns: np.ndarray) -> Figure:
    figure = Figure((5.4, 4.8), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d")
    _draw_returns(axes, returns, depthshade=False)
    stems = [[[x, y, 0], [x, y, z]] for x, y, z in returns]
    for stem in np.array(stems):
        axes.plot(*stem.T, color="0.7", linewidth=0.3)
    axes.set(
        xlabel=_format_axis_label(0),
        ylabel=_format_axis_label(1),
        zlabel=_format_axis_label(2),
        zlim=(0, returns.max()),
    )
    axes.view_init(elev=24, azim=35)
    axes.set_box_aspect(None, zoom=0.88)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_projections(returns: np.ndarray) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    panels = figure.subplots(1, 3)
    for axes, letter, (x, y) in zip(panels, "abc", combinations(range(3), 2), strict=True):
        _draw_returns(axes, returns[:, [x, y]])
        limits = (-0.04 * returns.max(), 1.06 * returns.max())
        axes.set(
            xlabel=_format_axis_label(x),
            ylabel=_format_axis_label(y),
            xlim=limits,
            ylim=limits,
            aspect="equal",
        )
        axes.set_title(f"({letter})", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = panels[0].get_legend_handles_labels()
    labels = [f"{label} in this plane" for label in labels]
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_trajectories(
    env: Landmarks, weights: np.ndarray, trajectories: dict[str, list[np.ndarray]]
) -> Figure:
    figure = Figure((10, 4.8), layout="constrained")
    panels = figure.subplots(1, len(weights))
    for index, (axes, row) in enumerate(zip(panels, weights, strict=True)):
        utility = np.asarray(env.compute_rewards(_GRID)) @ row
        figure.colorbar(_draw_arena(axes, env, utility), label="Weighted utility", shrink=0.85)
        for (name, positions), color in zip(trajectories.items(), (RED, "#f2a900"), strict=True):
            axes.plot(
                *positions[index].T, ".-", color=color, linewidth=0.9, markersize=3, label=name
            )
        maximum = _GRID.reshape(-1, 2)[utility.argmax()]
        axes.plot(*maximum, "*", color="white", mec=BLACK, mew=0.6, markersize=9, label="maximum")
        axes.set_title(" + ".join(rf"${w:g}\,\hat J_{i}$" for i, w in enumerate(row, 1)))
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    return figure


def _draw_arena(axes: Axes, env: Landmarks, values: np.ndarray) -> Any:
    contours = axes.contourf(_COORDINATES, _COORDINATES, values, levels=10, cmap="Blues")
    axes.plot(*LANDMARK_POSITIONS.T, "^", color=BLACK, clip_on=False, zorder=5, label="landmark")
    axes.plot(*env.start, "o", color="white", mec=BLACK, zorder=5, label="start")
    ticks = np.linspace(0, ARENA_SIZE, 5)
    axes.set(xlabel="$x$", ylabel="$y$", xticks=ticks, yticks=ticks, aspect="equal")
    return contours


def _draw_returns(axes: Any, points: np.ndarray, **style: Any) -> None:
    is_non_dominated = np.zeros(len(points), bool)
    is_non_dominated[non_dominated(points)] = True
    axes.scatter(*points[~is_non_dominated].T, s=9, color=BLACK, label="dominated", **style)
    axes.scatter(*points[is_non_dominated].T, s=16, color=RED, label="not dominated", **style)


def _format_axis_label(objective: int) -> str:
    return f"Return of $U_{objective + 1}$"
