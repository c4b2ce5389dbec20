"""What `pick` optimizes among the candidates that satisfy the limits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.formatting import format_quantity
from steelyard.objectives import Objective, get_signs
from steelyard.pareto.balance import compute_balance_scores, compute_compromise_scores
from steelyard.pareto.geometry import RESOLUTION, compute_ranges, non_dominated
from steelyard.pareto.selection.limits import find_objective, make_direction_error, parse_number
from steelyard.preferences.weights import parse_weights

Numbers = Mapping[str, float] | Sequence[float] | np.ndarray
"""By objective name, or one for each objective."""

_SURPLUS_WEIGHT = 1e-4
"""Small enough that the totals beyond a target only rank the candidates that reach it."""


class Scores(NamedTuple):
    """A candidate's score is the lowest of its mean `terms`, plus its mean `tie_breaks`."""

    terms: np.ndarray
    """(rows, k)."""
    tie_breaks: np.ndarray

    def evaluate(self, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The scores of mixtures, whose components are on the last axis."""
        terms = (probabilities[..., None] * self.terms[rows]).sum(axis=-2)
        return terms.min(axis=-1) + (probabilities * self.tie_breaks[rows]).sum(axis=-1)


class Goal(ABC):
    @abstractmethod
    def compute_scores(self, values: np.ndarray) -> Scores:
        """From each row's means, in which more is better. No dominated row scores highest."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...


class Compromise(Goal):
    def compute_scores(self, values: np.ndarray) -> Scores:
        return Scores(compute_compromise_scores(values)[:, None], np.zeros(len(values)))

    def to_json(self) -> dict[str, Any]:
        return {}

    def __str__(self) -> str:
        return "the best balance"


class WeightedSum(Goal):
    """The sum of the `maximize` terms minus that of the `minimize` terms."""

    def __init__(
        self,
        objective_specs: tuple[Objective, ...],
        maximize: str | Numbers | None,
        minimize: str | Numbers | None,
    ) -> None:
        self._specs = objective_specs
        weights = self._parse_terms(maximize, "maximize") + self._parse_terms(minimize, "minimize")
        self._weights = weights
        self._normalized_weights = parse_weights(weights, _get_names(objective_specs), np.float64)

    def _parse_terms(self, terms: str | Numbers | None, argument: str) -> np.ndarray:
        names = _get_names(self._specs)
        if terms is None:
            return np.zeros(len(names))
        terms = {terms: 1} if isinstance(terms, str) else terms
        parse_weights(terms, names)  # Only validates: normalizing would change the difference.
        ordered = [terms.get(name, 0) for name in names] if isinstance(terms, Mapping) else terms
        weights = np.array(ordered, np.float64)
        for objective, weight in zip(self._specs, weights, strict=True):
            if weight and objective.direction != argument:
                raise make_direction_error(objective, argument, objective.direction)
        return weights

    def compute_scores(self, values: np.ndarray) -> Scores:
        return _make_scores((values @ self._normalized_weights)[:, None], values)

    def to_json(self) -> dict[str, Any]:
        signs = get_signs(self._specs)
        parts = {"maximize": signs > 0, "minimize": signs < 0}
        weights = {name: self._normalized_weights * mask for name, mask in parts.items()}
        return {name: part.tolist() for name, part in weights.items() if part.any()}

    def __str__(self) -> str:
        terms = [(w, spec) for w, spec in zip(self._weights, self._specs, strict=True) if w]
        gains, costs = (
            [
                spec.name if w == 1 or len(terms) == 1 else f"{w:g} × {spec.name}"
                for w, spec in terms
                if spec.sign == sign
            ]
            for sign in (1, -1)
        )
        if not gains:
            return f"the lowest {' + '.join(costs)}"
        return f"the highest {' − '.join([' + '.join(gains), *costs])}"


class MaxMin(Goal):
    """The worst of several totals, each divided by its scale."""

    def __init__(
        self, objective_specs: tuple[Objective, ...], scales: Iterable[str] | Mapping[str, float]
    ) -> None:
        is_collection = isinstance(scales, Iterable) and not isinstance(scales, str)
        names = list(scales) if is_collection else []
        self._indices = [find_objective(objective_specs, name) for name in names]
        if len(set(self._indices)) < 2:
            raise SteelyardError(
                "max_min needs two or more objectives' names, or a mapping of them to scales; "
                f"got {scales!r:.200}. For one objective, use maximize or minimize."
            )
        self._specs = [objective_specs[index] for index in self._indices]
        if len({objective.direction for objective in self._specs}) > 1:
            raise SteelyardError(
                f"max_min compares totals with each other, so {names} must be all maximized or "
                "all minimized. To balance both kinds, give no goal or a target."
            )
        given = scales if isinstance(scales, Mapping) else dict.fromkeys(names, 1.0)
        self._scales = np.array([parse_number(given[name]) for name in names])
        if not ((self._scales > 0) & np.isfinite(self._scales)).all():
            raise SteelyardError(f"max_min needs finite, positive scales; got {scales!r:.200}.")

    def compute_scores(self, values: np.ndarray) -> Scores:
        return _make_scores(values[:, self._indices] / self._scales, values)

    def to_json(self) -> dict[str, Any]:
        return {"max_min": dict(zip(_get_names(self._specs), self._scales.tolist(), strict=True))}

    def __str__(self) -> str:
        terms = ", ".join(
            objective.name if scale == 1 else f"{objective.name} / {scale:g}"
            for objective, scale in zip(self._specs, self._scales, strict=True)
        )
        return (
            f"the highest min({terms})" if self._specs[0].sign > 0 else f"the lowest max({terms})"
        )


class Target(Goal):
    """The smallest worst shortfall from given totals, as a fraction of each objective's range.

    Candidates that reach the target are ranked by the objectives that it omits, or if it omits
    none, by their smallest surplus.
    """

    def __init__(self, objective_specs: tuple[Objective, ...], totals: Numbers) -> None:
        names, given = _get_names(objective_specs), {}
        if isinstance(totals, Mapping):
            given = dict(totals)
        elif np.iterable(totals) and not isinstance(totals, str):
            items = list(totals)
            given = dict(zip(names, items, strict=True)) if len(items) == len(names) else {}
        self._indices = [find_objective(objective_specs, name) for name in given]
        self._specs = [objective_specs[index] for index in self._indices]
        self._totals = np.array(list(map(parse_number, given.values())))
        if not given or not np.isfinite(self._totals).all():
            raise SteelyardError(
                f"target needs a finite total for each of {list(names)}, or a mapping of some of "
                f"those names to totals; got {totals!r:.200}."
            )

    def compute_scores(self, values: np.ndarray) -> Scores:
        ranges = compute_ranges(values[non_dominated(values)])[self._indices]
        surpluses = (values[:, self._indices] - self._totals * get_signs(self._specs)) / ranges
        other_values = np.delete(values, self._indices, axis=1)
        ranks = compute_balance_scores(other_values) if other_values.size else surpluses.min(axis=1)
        return Scores(
            np.c_[surpluses, np.zeros(len(values))],
            _SURPLUS_WEIGHT * (ranks + _SURPLUS_WEIGHT * compute_balance_scores(values)),
        )

    def to_json(self) -> dict[str, Any]:
        return {"target": dict(zip(_get_names(self._specs), self._totals.tolist(), strict=True))}

    def __str__(self) -> str:
        return "the target " + ", ".join(
            f"{objective.name} = {format_quantity(total, objective.unit, 7)}"
            for objective, total in zip(self._specs, self._totals, strict=True)
        )


def _make_scores(terms: np.ndarray, values: np.ndarray) -> Scores:
    """Scales `terms` to a range of about 1, so that the tie-break is negligible in any unit."""
    utilities = terms.min(axis=1)
    normalized_terms = (terms - utilities.min()) / compute_ranges(utilities)
    return Scores(normalized_terms, RESOLUTION * compute_balance_scores(values))


def _get_names(objective_specs: Iterable[Objective]) -> tuple[str, ...]:
    return tuple(objective.name for objective in objective_specs)
