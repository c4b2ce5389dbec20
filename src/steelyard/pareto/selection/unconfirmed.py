"""Selection from a front's own estimates, without new episodes."""

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.formatting import format_weights
from steelyard.pareto.front_data import FrontData
from steelyard.pareto.selection.choice import Choice
from steelyard.pareto.selection.estimates import Mixture
from steelyard.pareto.selection.search import Z_95, CandidateSearch
from steelyard.pareto.selection.unattainable import make_front_error, make_weights_error

_PRINTED_WEIGHT_TOLERANCE = 1e-4


def pick_unconfirmed(front: FrontData, search: CandidateSearch) -> Choice:
    constraints = search.request.constraints
    if (weights := search.request.weights) is not None:
        row = _find_row(front, weights)
        choice = _make_choice(front, search, Mixture.from_row(row))
        if not constraints.are_satisfied_by(search.estimates.means[row]):
            raise make_weights_error(choice, is_mean_within_limits=False)
        return choice
    # Only the selected rows have enough episodes for their estimates to be compared.
    masks = [np.isin(np.arange(len(front)), search.view.non_dominated)]
    if len(constraints.probability_columns):
        # A row whose means are dominated may vary less.
        masks.append(~search.estimates.has_unknown_std)
    for is_allowed in masks:
        for z_score in (Z_95, 0):
            if mixture := search.select_best(z_score, is_allowed, use_margin=False):
                return _make_choice(front, search, mixture)
    raise make_front_error(search, episode_count=None)


def _find_row(front: FrontData, weights: np.ndarray) -> int:
    is_equal = np.isclose(front.weights, weights, rtol=_PRINTED_WEIGHT_TOLERANCE, atol=0).all(
        axis=1
    )
    if not is_equal.any():
        raise SteelyardError(
            f"The front has no row with the weights {format_weights(weights)}, so they need new "
            "episodes. Pick with confirm=True on a front from train or evaluate, or use "
            "`steelyard pick RUN_DIRECTORY --weights W` without --no-confirm."
        )
    return int(np.where(is_equal, front.episodes, -1).argmax())


def _make_choice(front: FrontData, search: CandidateSearch, mixture: Mixture) -> Choice:
    def average(values: np.ndarray) -> np.ndarray:
        return np.tensordot(mixture.probabilities, values[mixture.rows], 1)

    constraints = search.request.constraints
    totals = None if front.totals is None else front.get_view(discounted=False)
    episode_count = int(front.episodes[mixture.rows].sum())
    rates = average(search.estimates.means)[constraints.probability_columns]
    return Choice(
        request=search.request,
        gamma=front.gamma,
        components=front.weights[mixture.rows],
        probabilities=mixture.probabilities,
        totals=None if totals is None else average(totals.means),
        total_intervals=None if totals is None else average(totals.intervals),
        returns=average(front.returns),
        intervals=average(front.return_intervals),
        **constraints.name_probabilities(rates, max(episode_count, 1)),
        length=None if front.lengths is None else float(average(front.lengths)),
        horizon=front.horizon,
        confirmed=False,
        episodes=episode_count,
        episodes_played=0,
        evaluation_steps=0,
        status="Unconfirmed: no new episodes were run, so these estimates may be biased.",
    )
