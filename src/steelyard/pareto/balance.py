"""Scores that prefer points that are good in every objective, whatever the units and offsets."""

import moocore
import numpy as np

from steelyard.pareto.geometry import compute_ranges, find_varying_objectives, non_dominated

MEAN_WEIGHT = 0.1
"""Small, since the mean rises with the number of objectives on which doing nothing is best."""
EXTREME_TOLERANCE = 0.05


def compute_balance_scores(points: np.ndarray) -> np.ndarray:
    """The worst scaled objective, plus a fraction of the mean so that dominance is respected.

    The worst objective alone gives the solution of Kalai and Smorodinsky, which is central on a
    concave front too, and is unchanged if an objective is repeated.
    """
    scaled, is_varying = _scale_to_front(points)
    worst = scaled[:, is_varying].min(axis=1) if is_varying.any() else 0
    return worst + MEAN_WEIGHT * scaled.mean(axis=1)


def compute_compromise_scores(points: np.ndarray) -> np.ndarray:
    """Balance scores, raised for compromises so that they rank above every extreme point.

    A compromise is non-dominated and not extreme. An extreme point is about the worst in some
    objectives and about the best in all the others, as doing nothing is. Balance alone would
    select it where every point is the worst in some objective.
    """
    scaled, is_varying = _scale_to_front(points)
    is_worst = scaled[:, is_varying] <= EXTREME_TOLERANCE
    is_best = scaled[:, is_varying] >= 1 - EXTREME_TOLERANCE
    is_extreme = is_worst.any(axis=1) & (is_worst | is_best).all(axis=1)
    scores = compute_balance_scores(points)
    if not is_varying.any():
        return scores
    is_optimal = moocore.is_nondominated(points, maximise=True, keep_weakly=True)
    # An extreme point scores at most this, and a non-dominated point at least 0.
    return scores + (EXTREME_TOLERANCE + MEAN_WEIGHT) * (is_optimal & ~is_extreme)


def _scale_to_front(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maps each objective's range over the non-dominated points to [0, 1]; flags the varying."""
    front_points = points[non_dominated(points)]
    scaled = (points - front_points.min(axis=0)) / compute_ranges(front_points)
    return scaled, find_varying_objectives(front_points)
