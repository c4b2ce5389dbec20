"""The error for limits that cannot be shown to hold, with what can be attained instead."""

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.formatting import escape_control_characters, format_quantity, format_weights
from steelyard.pareto.selection.choice import Choice
from steelyard.pareto.selection.limits import describe_bound
from steelyard.pareto.selection.search import Z_95, CandidateSearch


class Unattainable(SteelyardError):
    """No candidate can be shown to satisfy the limits."""


def make_front_error(search: CandidateSearch, episode_count: int | None) -> Unattainable:
    """For a search of the whole front. `episode_count` is None if it could run no episodes."""
    estimates, request = search.estimates, search.request
    constraints = request.constraints
    is_confirming = episode_count is not None
    # The maximum of noisy means is biased, so rows are ranked by lower confidence bound.
    confidence_bounds = estimates.compute_lower_bounds(Z_95 if is_confirming else 0)
    confirmable = confidence_bounds - estimates.predict_row_margins() * is_confirming

    def describe_best(column: int, is_allowed: np.ndarray | bool) -> str:
        objective, limit = constraints.get_limit(column)
        # The best of many single episodes mostly measures noise.
        is_measured = is_allowed & ~estimates.has_unknown_std
        is_allowed = is_measured if is_measured.any() else is_allowed
        row = np.where(is_allowed, confidence_bounds[:, column], -np.inf).argmax()
        mean, bound = estimates.means[row, column], confirmable[row, column]
        sign, unit = (objective.sign, objective.unit) if limit.probability is None else (1, "")
        if estimates.has_unknown_std[row]:
            return f"roughly {format_quantity(sign * mean, unit)} (from a single episode)"
        if not estimates.stds[row, column]:
            return format_quantity(sign * mean, unit, 7)
        estimate = f"about {format_quantity(sign * mean, unit)}"
        if not is_confirming or (limit.probability and bound <= 0):
            return estimate
        advice = (
            f"ask for {format_quantity(sign * bound, unit)} or {'less' if sign > 0 else 'more'}"
        )
        return f"{estimate} (episodes vary, so {advice})"

    lines = [f"No policy on this front can be shown to give {request}."]
    is_satisfied = constraints.compute_slack(confirmable) >= 0
    for column in constraints.columns:
        objective, limit = constraints.get_limit(column)
        subject = repr(objective.name)
        if limit.probability:
            subject = f"probability of {describe_bound(objective, limit.value)}"
        line = f"The best attainable {subject} is {describe_best(column, True)}"
        satisfies_others = np.delete(is_satisfied, column, axis=1).all(axis=1)
        if len(constraints) > 1 and satisfies_others.any():
            line += f"; with the other limits satisfied, {describe_best(column, satisfies_others)}"
        lines.append(f"{line}.")
    remedies = "Relax a limit"
    if len(constraints) > 1 and not request.allows_mixtures:
        remedies += ", allow a mixture"
    if episode_count and constraints.are_satisfied_by(estimates.compute_upper_bounds()).any():
        remedies += f", raise the budget (not confirmed in {episode_count:,} episodes)"
    lines.append(f"{remedies} or train for longer. {search.view.description}.")
    return Unattainable("\n".join(map(escape_control_characters, lines)))


def make_weights_error(rejected: Choice, is_mean_within_limits: bool) -> Unattainable:
    """For the one candidate that the caller gave."""
    cause = "The estimates violate a limit. Relax it"
    if is_mean_within_limits:
        cause = (
            "The estimates are too near a limit to confirm it. Raise the budget, relax the limit"
        )
    return Unattainable(
        f"The weights {format_weights(rejected.weights)} cannot be shown to give "
        f"{rejected.request.constraints}, on {rejected.episodes:,} episodes:\n"
        f"{rejected.format_table()}\n{cause} or omit weights to search the front. "
        f"{rejected.describe_sums()}."
    )
