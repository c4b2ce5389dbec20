"""Quality indicators of Pareto fronts. Every objective is maximized."""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import ArrayLike

from steelyard.errors import SteelyardError
from steelyard.pareto.geometry import (
    compute_ranges,
    find_varying_objectives,
    format_objective_label,
    non_dominated,
    validate_points,
)

# Exact hypervolume costs about points ** (objectives / 2); above this cost it is estimated.
MAX_EXACT_HYPERVOLUME_COST = 1e7
HYPERVOLUME_SAMPLE_COUNT = 2**14
MAX_HYPERVOLUME_OBJECTIVES = 31


def delivered_utility(returns: ArrayLike, weights: ArrayLike) -> float:
    """The mean of w·v, where row i of `returns` was obtained with row i of `weights`."""
    points, weight_rows = _validate_point_sets(returns, weights)
    if len(points) != len(weight_rows):
        raise SteelyardError(
            f"returns has {len(points)} rows and weights has {len(weight_rows)}; they must match."
        )
    return float((points * weight_rows).sum(axis=1).mean())


def compute_best_utilities(points: ArrayLike, weights: ArrayLike) -> np.ndarray:
    """For each row of `weights`, the largest w·v among the points."""
    array, weight_rows = _validate_point_sets(points, weights)
    batches = np.array_split(weight_rows, -(-len(weight_rows) // 1024))
    return np.concatenate([(batch @ array.T).max(axis=1) for batch in batches])


def expected_utility(points: ArrayLike, weights: ArrayLike) -> float:
    """The mean over the weights of the best w·v among the points."""
    return float(compute_best_utilities(points, weights).mean())


def maximum_utility_loss(points: ArrayLike, reference: ArrayLike, weights: ArrayLike) -> float:
    """The maximum over `weights` of the best w·v in `reference` minus that in `points`."""
    return float(
        (compute_best_utilities(reference, weights) - compute_best_utilities(points, weights)).max()
    )


def igd(points: ArrayLike, reference: ArrayLike, relative: bool = False) -> float:
    """Inverted generational distance: from each reference point to the nearest point, on average.

    With `relative`, each objective is divided by its range in `reference`.
    """
    array, reference_array = _validate_point_sets(points, reference)
    scale = compute_ranges(reference_array) if relative else 1.0
    # With one column, moocore loses the distances to rounding far from the origin; add a zero one.
    padding = ((0, 0), (0, int(array.shape[1] == 1)))
    return float(moocore.igd(*(np.pad(x / scale, padding) for x in (array, reference_array))))


def compute_reference_point(points: ArrayLike) -> np.ndarray:
    """A tenth of each range below the worst value; a constant objective contributes a factor 1."""
    array = validate_points(points)
    minimums = array.min(axis=0)
    return minimums - np.where(
        find_varying_objectives(array),
        compute_ranges(array) / 10,
        np.maximum(1, np.spacing(abs(minimums))),
    )


def hypervolume(
    points: ArrayLike,
    reference_point: ArrayLike | None = None,
    objectives: Sequence[str] | None = None,
) -> float:
    """The volume that the points dominate above `reference_point`.

    Exact up to 4 objectives and for small fronts; otherwise a deterministic quasi-random estimate.
    """
    array = validate_points(points, objectives)
    if reference_point is None:
        reference_point = compute_reference_point(array)
    _, origin = _validate_point_sets(
        array, validate_points(np.atleast_2d(reference_point), objectives)
    )
    if array.shape[1] > MAX_HYPERVOLUME_OBJECTIVES:
        raise SteelyardError(
            f"Hypervolume takes at most {MAX_HYPERVOLUME_OBJECTIVES} objectives, "
            f"not {array.shape[1]}. Use expected utility."
        )
    is_above = array > origin
    if not is_above.all(axis=1).any():
        column = int(is_above.sum(axis=0).argmin())
        raise SteelyardError(
            "No point dominates the hypervolume's reference point. Lower it in "
            f"{format_objective_label(column, objectives)}, where it is {origin[0, column]:g} "
            f"and the points range from {array[:, column].min():g} to {array[:, column].max():g}."
        )
    offsets = (array - origin)[is_above.all(axis=1)]
    offsets = offsets[non_dominated(offsets)]
    extents = offsets.max(axis=0)
    return float(extents.prod() * _compute_unit_hypervolume(offsets / extents))


def _compute_unit_hypervolume(offsets: np.ndarray) -> float:
    count, objective_count = offsets.shape
    if count == 1:
        return 1.0
    origin = np.zeros(objective_count)
    cost = count ** (objective_count / 2)
    if objective_count <= 4 or count <= 12 or cost <= MAX_EXACT_HYPERVOLUME_COST:
        return moocore.hypervolume(offsets, ref=origin, maximise=True)
    return moocore.hv_approx(offsets, ref=origin, maximise=True, nsamples=HYPERVOLUME_SAMPLE_COUNT)


def _validate_point_sets(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first_array, second_array = validate_points(first), validate_points(second)
    if first_array.shape[1] != second_array.shape[1]:
        raise SteelyardError(
            f"Cannot combine rows of {first_array.shape[1]} objectives "
            f"with rows of {second_array.shape[1]}."
        )
    return first_array, second_array
