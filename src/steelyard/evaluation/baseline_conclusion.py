"""The sentences that say where a policy dominates a baseline, and where it loses."""

from collections.abc import Sequence

import numpy as np

from steelyard.evaluation.baseline_statistics import (
    NEGLIGIBLE_GAIN,
    PairedDifferences,
    UtilityGain,
)
from steelyard.formatting import format_quantity
from steelyard.objectives import Objective


def describe_points(
    subject: str,
    differences: PairedDifferences,
    weights: np.ndarray,
    scale: np.ndarray,
    objective_specs: Sequence[Objective],
) -> list[str]:
    """`subject` names the baseline. `weights` belong to the rows of `differences`."""
    relations, scaled = np.array(differences.classify_points()), differences.means / scale
    point_count = len(relations)

    def describe_point(row: int) -> str:
        pairs = zip(differences.means[row], differences.intervals[row], strict=True)
        parts = [
            _describe_difference(objective, mean, interval)
            for objective, (mean, interval) in zip(objective_specs, pairs, strict=True)
        ]
        location = f"at weights {_format_weights(weights[row])}, " if point_count > 1 else ""
        return f"{location}the policy's {', '.join(parts)}."

    def describe_count(rows: np.ndarray) -> str:
        return f" at {len(rows)} of its {point_count} points" if point_count > 1 else ""

    sentences = []
    if len(rows := np.flatnonzero(relations == "dominates")):
        example = describe_point(rows[scaled[rows].sum(axis=1).argmax()])
        sentences.append(f"The policy dominates {subject}{describe_count(rows)}: {example}")
    if len(rows := np.flatnonzero(relations == "dominated")):
        example = describe_point(rows[scaled[rows].sum(axis=1).argmin()])
        sentences.append(f"The policy is dominated by {subject}{describe_count(rows)}: {example}")
    if sentences:
        return sentences
    # The point whose worst objective loses least is the nearest to dominating.
    row = int(scaled.min(axis=1).argmax())
    if not differences.samples[row].any():
        location = f" at weights {_format_weights(weights[row])}" if point_count > 1 else ""
        return [f"The policy has the same totals as {subject}{location}."]
    if relations[row] == "trade_off":
        return [f"The policy trades off against {subject}: {describe_point(row)}"]
    if differences.samples.shape[1] == 1:
        return [
            f"On one episode, which gives no interval, against {subject}: {describe_point(row)}"
        ]
    return [f"Neither the policy nor {subject} clearly dominates: {describe_point(row)}"]


def describe_deficits(subject: str, deficits: np.ndarray, weights: np.ndarray) -> list[str]:
    """`deficits` come from `compute_clear_deficits`, for `weights` in the user's units."""
    if (fraction := (deficits > NEGLIGIBLE_GAIN).mean()) < 0.01:
        return []
    example = _format_weights(weights[deficits.argmax()])
    return [
        f"For {fraction:.0%} of the weights, such as {example}, {subject} lies beyond the policy's "
        f"front: it is better than every measured point, by up to {deficits.max():.1%} of the "
        "objectives' ranges."
    ]


def describe_gain(subject: str, gain: UtilityGain) -> str:
    if gain.is_outperformed is None:
        verdict = "there were too few episodes to tell whether the policy is better than"
    elif gain.is_outperformed:
        verdict = "the policy is better than"
    else:
        verdict = f"the policy is {'worse' if gain.high < 0 else 'no better'} than"
    interval = f" (95% interval {gain.low:+.1%} to {gain.high:+.1%})" if gain.low < np.inf else ""
    return (
        f"Averaged over weights, {verdict} {subject}: its gain is {gain.mean:+.1%} of the "
        f"objectives' ranges{interval}."
    )


def _describe_difference(objective: Objective, gain: float, interval: np.ndarray) -> str:
    if gain == 0 and not (np.abs(interval) > 0).any():
        return f"{objective.name} is the same"
    low, high = map(format_quantity, np.sort(interval if gain >= 0 else -interval))
    bounds = f" (95% interval {low} to {high})" if np.ptp(interval) > 1e-4 * abs(gain) else ""
    amount = format_quantity(abs(gain), objective.unit)
    direction = "higher" if (gain >= 0) == (objective.sign > 0) else "lower"
    return f"{objective.name} is {amount} {direction}{bounds}"


def _format_weights(weights: np.ndarray) -> str:
    return "[" + ", ".join(f"{weight:.3g}" for weight in weights / weights.sum()) + "]"
