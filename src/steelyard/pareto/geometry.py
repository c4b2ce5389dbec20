"""Pareto dominance and subset selection. Points are rows, and every column is maximized."""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import ArrayLike

from steelyard.errors import SteelyardError

# Rewards are float32, so smaller relative differences are rounding errors.
RESOLUTION = 1e-6


def validate_points(points: ArrayLike, objectives: Sequence[str] | None = None) -> np.ndarray:
    """`points` as a float64 array of shape (n, m). Raises if it is empty or not finite."""
    try:
        array = np.array(points, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise SteelyardError(f"Points must be a table of numbers. {error}") from None
    if array.ndim != 2 or array.size == 0:
        raise SteelyardError(
            f"Expected one row per point and one column per objective, got shape {array.shape}."
        )
    if objectives is not None and array.shape[1] != len(objectives):
        raise SteelyardError(f"Points have {array.shape[1]} columns for objectives {objectives}.")
    for row, column in np.argwhere(~np.isfinite(array)).tolist():
        raise SteelyardError(
            f"Point {row} is {array[row, column]} in {format_objective_label(column, objectives)}. "
            "Remove it, or check the rewards that produced it."
        )
    return array


def format_objective_label(column: int, objectives: Sequence[str] | None) -> str:
    return f"objective {column}" if objectives is None else f"objective {objectives[column]!r}"


def find_varying_objectives(points: np.ndarray) -> np.ndarray:
    """Whether each objective differs between points by more than rounding."""
    return np.ptp(points, axis=0) > RESOLUTION * np.abs(points).max(axis=0)


def compute_ranges(points: np.ndarray) -> np.ndarray:
    """Each objective's range, as a divisor: for a constant one, its magnitude, or 1 if zero."""
    magnitudes = np.abs(points).max(axis=0)
    return np.where(
        find_varying_objectives(points),
        np.ptp(points, axis=0),
        np.where(magnitudes > 0, magnitudes, 1.0),
    )


def scale_to_unit_range(points: np.ndarray) -> np.ndarray:
    """Min-max normalization of each objective to [0, 1]; a constant objective maps to 0."""
    return (points - points.min(axis=0)) / compute_ranges(points) * find_varying_objectives(points)


def non_dominated(points: ArrayLike) -> np.ndarray:
    """The indices of the Pareto-optimal points, with one index for each set of duplicates."""
    array = validate_points(points)
    if array.shape[1] == 1:
        return array.argmax(axis=0)
    return np.flatnonzero(moocore.is_nondominated(array, maximise=True))


def select_distinct(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The index of one row for each distinct point, sorted by the points.

    Of rows with the same point, it is the one with the most central `weights`, which is the least
    likely to change its behavior when they are rounded.
    """
    _, groups = np.unique(points, axis=0, return_inverse=True)
    scaled = weights * compute_ranges(points)
    scaled /= scaled.sum(axis=1, keepdims=True)
    centers = np.zeros_like(scaled)
    np.add.at(centers, groups, scaled / np.bincount(groups)[groups, None])
    order = np.linalg.norm(scaled - centers[groups], axis=1).argsort(kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]


def select_farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` points, by farthest-point sampling from an extreme one."""
    scaled = scale_to_unit_range(points)
    indices = [int(scaled[:, 0].argmax())]
    distances = np.full(len(points), np.inf)
    while len(indices) < min(count, len(points)):
        distances = np.minimum(distances, np.linalg.norm(scaled - scaled[indices[-1]], axis=1))
        distances[indices[-1]] = -1
        indices.append(int(distances.argmax()))
    return np.array(indices)


def convex_coverage_set(points: ArrayLike) -> np.ndarray:
    """The indices of the points that are uniquely optimal for some weights.

    One linear program per point, since a convex hull has too many facets beyond five objectives.
    """
    from scipy.optimize import linprog

    array = validate_points(points)
    indices = non_dominated(array)
    scaled = scale_to_unit_range(array[indices])
    objective_count = array.shape[1]
    is_included = np.ones(len(indices), bool)
    for index, point in enumerate(scaled):
        is_included[index] = False
        differences = scaled[is_included] - point
        # Variables (w, margin): maximize the margin subject to w·(point - other) >= margin.
        solution = linprog(
            np.r_[np.zeros(objective_count), -1],
            A_ub=np.c_[differences, np.ones(len(differences))],
            b_ub=np.zeros(len(differences)),
            A_eq=[np.r_[np.ones(objective_count), 0]],
            b_eq=[1],
            bounds=[(0, 1)] * objective_count + [(None, 1)],
        )
        is_included[index] = -solution.fun > RESOLUTION
    return indices[is_included]
