"""Limits on mean totals, and on each episode's own total."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np

from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.formatting import escape_control_characters, format_quantity
from steelyard.objectives import Objective
from steelyard.pareto import confidence
from steelyard.pareto.geometry import RESOLUTION

MAX_PROBABILITY = 0.99999
"""The largest that the maximum budget can confirm."""
_ARGUMENTS_BY_DIRECTION = {"maximize": "at_least", "minimize": "at_most"}


@dataclass(frozen=True)
class Limit:
    """A bound on each episode's own total, which holds in at least `probability` of episodes.

    Without `probability` it bounds the mean total, as a plain number does.
    """

    value: float
    _: KW_ONLY
    probability: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.probability, Real | None) or not (
            self.probability is None or 0 < self.probability <= MAX_PROBABILITY
        ):
            raise SteelyardError(
                f"A limit's probability must be above 0 and at most {MAX_PROBABILITY}, such as "
                f"0.95; got {self.probability!r:.200}. No sample can confirm a probability of 1."
            )


LimitsByName = Mapping[str, float | Limit]


class Constraints:
    """Validated limits, as lower bounds on the means of *columns* in which more is better.

    The first columns are the objectives. Each probability limit adds one, which is 1 for an
    episode within the limit and otherwise 0, so that its mean is the probability.
    """

    def __init__(
        self,
        objective_specs: tuple[Objective, ...],
        at_least: LimitsByName | None,
        at_most: LimitsByName | None,
    ) -> None:
        limits = _parse_limits(objective_specs, "at_least", at_least)
        limits |= _parse_limits(objective_specs, "at_most", at_most)
        self._limits: dict[int, tuple[Objective, Limit]] = {}
        """By column."""
        lower_bounds, indices, thresholds = [-np.inf] * len(objective_specs), [], []
        for index, limit in sorted(limits.items()):
            objective = objective_specs[index]
            bound = objective.sign * limit.value
            if limit.probability is None:
                self._limits[index] = objective, limit
                lower_bounds[index] = bound
            else:
                self._limits[len(lower_bounds)] = objective, limit
                lower_bounds.append(limit.probability)
                indices.append(index)
                thresholds.append(bound)
        self.lower_bounds = np.array(lower_bounds)
        """One for each column; minus infinity where there is no limit."""
        self.columns = np.array(sorted(self._limits), int)
        """The columns that have a limit."""
        self.probability_columns = np.arange(len(objective_specs), len(lower_bounds))
        self.probability_objectives = np.array(indices, int)
        """The index of the objective behind each of `probability_columns`."""
        self.thresholds = _allow_rounding(np.array(thresholds))
        """For each of `probability_columns`, the lowest sum of rewards within the limit."""
        self._tolerant_bounds = _allow_rounding(self.lower_bounds)
        self._tolerant_bounds[self.probability_columns] = self.lower_bounds[
            self.probability_columns
        ]

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def max_probability(self) -> float:
        """That of the strictest probability limit; 0 if there is none."""
        return float(self.lower_bounds[self.probability_columns].max(initial=0))

    @property
    def min_test_size(self) -> int:
        """The fewest episodes that can confirm these limits."""
        probability = self.max_probability
        required_count = (
            confidence.count_required_successes(probability, len(self)) if probability else 0
        )
        return max(confidence.MIN_CONFIRMATION_EPISODES, required_count)

    def get_limit(self, column: int) -> tuple[Objective, Limit]:
        return self._limits[column]

    def to_columns(self, sums: np.ndarray) -> np.ndarray:
        """(episodes, columns), from each episode's sums of rewards."""
        return np.hstack([sums, sums[:, self.probability_objectives] >= self.thresholds])

    def compute_slack(self, means: np.ndarray) -> np.ndarray:
        return means - self._tolerant_bounds

    def are_satisfied_by(self, means: np.ndarray) -> np.ndarray:
        return np.asarray((self.compute_slack(means) >= 0).all(axis=-1))

    def name_probabilities(self, rates: np.ndarray, episode_count: int) -> dict[str, Any]:
        """The fields of `Choice` for the measured means of `probability_columns`."""
        names = [self._limits[int(column)][0].name for column in self.probability_columns]
        intervals = confidence.compute_binomial_interval(rates, episode_count).tolist()
        return {
            "limit_probabilities": dict(zip(names, rates.clip(0, 1).tolist(), strict=True)),
            "limit_probability_intervals": dict(zip(names, map(tuple, intervals), strict=True)),
        }

    def to_json(self) -> dict[str, dict[str, Any]]:
        arguments: dict[str, dict[str, Any]] = {"at_least": {}, "at_most": {}}
        for objective, limit in self._limits.values():
            value = limit.value if limit.probability is None else asdict(limit)
            arguments[_ARGUMENTS_BY_DIRECTION[objective.direction]][objective.name] = value
        return arguments

    def __str__(self) -> str:
        return " and ".join(
            describe_bound(objective, limit.value)
            + (f" in {100 * limit.probability:g}% of episodes" if limit.probability else "")
            for objective, limit in self._limits.values()
        )


def describe_bound(objective: Objective, value: float) -> str:
    relation = "≥" if objective.sign > 0 else "≤"
    quantity = format_quantity(value, objective.unit, 7)
    return escape_control_characters(f"{objective.name} {relation} {quantity}")


def find_objective(objective_specs: tuple[Objective, ...], name: object) -> int:
    names = [objective.name for objective in objective_specs]
    if not isinstance(name, str) or name not in names:
        raise make_unknown_name_error("objective", name, names)
    return names.index(name)


def parse_number(value: Any) -> float:
    """NaN if `value` is not a number."""
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return np.nan


def make_direction_error(objective: Objective, argument: str, alternative: str) -> SteelyardError:
    """For an objective that was given in `argument`, and belongs in `alternative`."""
    flag = f"--{alternative.replace('_', '-')}"
    message = f"{argument} cannot take {objective.name!r}, which is {objective.direction}d. "
    if objective.sign < 0:
        return SteelyardError(f"{message}Use {alternative} ({flag}).")
    return SteelyardError(
        f"{message}Use {alternative} ({flag}), with the sign that the front shows; or train with "
        f"Objective({objective.name!r}, direction='minimize') if the environment gives a cost."
    )


def _allow_rounding(lower_bounds: np.ndarray) -> np.ndarray:
    """Rewards are float32, so a total that equals a bound may be computed slightly below it."""
    return lower_bounds - RESOLUTION * np.abs(lower_bounds)


def _parse_limits(
    objective_specs: tuple[Objective, ...], argument: str, values: LimitsByName | None
) -> dict[int, Limit]:
    if not isinstance(values, Mapping | None):
        raise SteelyardError(
            f"{argument} maps objectives to limits, such as "
            f"{{{objective_specs[0].name!r}: 0.5}}; got {values!r:.200}."
        )
    limits = {}
    for name, value in (values or {}).items():
        index = find_objective(objective_specs, name)
        objective = objective_specs[index]
        if (expected_argument := _ARGUMENTS_BY_DIRECTION[objective.direction]) != argument:
            raise make_direction_error(objective, argument, expected_argument)
        limit = value if isinstance(value, Limit) else Limit(value)
        number = parse_number(limit.value)
        if objective.sign * number == -np.inf:  # Every total satisfies it.
            continue
        if not np.isfinite(number):
            raise SteelyardError(
                f"{argument} needs a finite number for {name!r}; got {limit.value!r:.200}."
            )
        probability = limit.probability and float(limit.probability)
        limits[index] = Limit(number, probability=probability)
    return limits
