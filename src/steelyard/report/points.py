"""A front's displayed points, baselines and reference, as JSON in the user's sign and unit.

`values` are totals, or discounted returns if the front has no totals.
"""

from typing import Any

import numpy as np

from steelyard.formatting import to_nullable_list
from steelyard.pareto.baseline import Baseline
from steelyard.pareto.front import Front

_KIND_DESCRIPTIONS = {
    "user": "Your controller",
    "constant": "A best constant action",
    "random": "Uniformly random actions",
}


def describe_measure(front: Front) -> str:
    """What `values` are. Runs are drawn together only if this text is equal."""
    if front.totals is None:
        return f"returns discounted by γ = {front.gamma:g}"
    return f"totals over {front.horizon:,} steps" if front.horizon else "totals per episode"


def encode_points(front: Front) -> list[dict[str, Any]]:
    """The non-dominated rows, sorted by their values. Unknown statistics are None."""
    view = front.get_view()
    optional_arrays = {
        "intervals": view.intervals,
        "quantiles": view.quantiles,
        "length": front.lengths,
        "earlyTerminationRate": front.early_termination_rates,
    }
    columns = {
        name: [None] * len(front) if array is None else to_nullable_list(array)
        for name, array in optional_arrays.items()
    }
    return [
        {
            "values": view.means[row].tolist(),
            "weights": [float(f"{weight:.6g}") for weight in front.weights[row]],
            "episodes": int(front.episodes[row]),
            "comparisons": [_encode_comparison(item, row) for item in front.baselines.values()],
            **{name: column[row] for name, column in columns.items()},
        }
        for row in sorted(view.non_dominated, key=lambda row: view.means[row].tolist())
    ]


def encode_baselines(front: Front) -> list[dict[str, Any]]:
    return [
        {
            "index": index,
            "name": baseline.description if baseline.kind == "constant" else baseline.name,
            "kind": baseline.kind,
            "description": _KIND_DESCRIPTIONS[baseline.kind],
            "conclusion": baseline.conclusion,
            "values": baseline.totals.tolist(),
            "intervals": to_nullable_list(baseline.total_intervals),
            "length": baseline.length,
            "earlyTerminationRate": baseline.early_termination_rate,
        }
        for index, baseline in enumerate(front.baselines.values())
    ]


def encode_reference(front: Front) -> dict[str, Any] | None:
    """None if the reference, which is in discounted returns, is not comparable with `values`."""
    if (values := front.get_view().reference) is None:
        return None
    return {"label": front.reference_label or "reference", "values": values.tolist()}


def _encode_comparison(baseline: Baseline, row: int) -> dict[str, Any] | None:
    """None if `row` did not run on the baseline's seeds."""
    for index in np.flatnonzero(baseline.rows == row):
        return {
            "relation": baseline.relations[index],
            "differences": baseline.differences[index].tolist(),
            "intervals": to_nullable_list(baseline.difference_intervals[index]),
        }
    return None
