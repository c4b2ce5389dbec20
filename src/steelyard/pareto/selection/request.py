"""The validated arguments of `Front.pick`: a goal and limits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.formatting import escape_control_characters
from steelyard.objectives import Objective
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.pareto.selection.goals import Compromise, Goal, MaxMin, Numbers, Target, WeightedSum
from steelyard.pareto.selection.limits import Constraints, LimitsByName
from steelyard.preferences.weights import parse_weights

MIN_BUDGET = 128
MAX_BUDGET = 10_000_000


@dataclass(frozen=True, eq=False)
class Request:
    objective_specs: tuple[Objective, ...]
    goal: Goal
    constraints: Constraints
    weights: np.ndarray | None
    """The only candidate, if the caller gave one."""
    is_discounted: bool
    allows_mixtures: bool
    budget: int | None
    seed: int

    @classmethod
    def parse(
        cls,
        objective_specs: tuple[Objective, ...],
        *,
        maximize: str | Numbers | None = None,
        minimize: str | Numbers | None = None,
        max_min: Iterable[str] | Mapping[str, float] | None = None,
        target: Numbers | None = None,
        weights: Numbers | None = None,
        at_least: LimitsByName | None = None,
        at_most: LimitsByName | None = None,
        discounted: bool = False,
        mix: bool = False,
        budget: int | None = None,
        seed: int = 0,
    ) -> Self:
        """The arguments are those of `Front.pick`."""
        _check_single_goal(
            maximize=maximize, minimize=minimize, max_min=max_min, target=target, weights=weights
        )
        if weights is not None and mix:
            raise SteelyardError("weights leaves no other candidate for mix. Omit one of them.")
        if budget is not None and not (
            isinstance(budget, Integral) and MIN_BUDGET <= budget <= MAX_BUDGET
        ):
            raise SteelyardError(
                f"budget is a number of episodes from {MIN_BUDGET} to {MAX_BUDGET:,}; "
                f"got {budget!r}. To run no episodes, pass confirm=False."
            )
        if not isinstance(seed, Integral) or seed < 0:
            raise SteelyardError(f"seed must be a non-negative integer; got {seed!r}.")
        goal: Goal = Compromise()
        if maximize is not None or minimize is not None:
            goal = WeightedSum(objective_specs, maximize, minimize)
        elif max_min is not None:
            goal = MaxMin(objective_specs, max_min)
        elif target is not None:
            goal = Target(objective_specs, target)
        names = tuple(objective.name for objective in objective_specs)
        return cls(
            objective_specs,
            goal,
            Constraints(objective_specs, at_least, at_most),
            None if weights is None else parse_weights(weights, names, np.float64),
            bool(discounted),
            bool(mix),
            budget,
            seed,
        )

    def to_columns(self, batch: EpisodeBatch) -> np.ndarray:
        """Each episode's value in each column of `constraints`."""
        return self.constraints.to_columns(batch.returns if self.is_discounted else batch.totals)

    def to_json(self) -> dict[str, Any]:
        goal = dict.fromkeys(("maximize", "minimize", "max_min", "target")) | self.goal.to_json()
        return goal | self.constraints.to_json() | {"discounted": self.is_discounted}

    def __str__(self) -> str:
        goal = str(self.goal) if self.weights is None else "the given weights"
        text = f"{goal} with {self.constraints}" if self.constraints else goal
        return escape_control_characters(text)


def _check_single_goal(**arguments: object) -> None:
    names = [name for name, value in arguments.items() if value is not None]
    if len(names) > 1 and names != ["maximize", "minimize"]:
        raise SteelyardError(
            f"{' and '.join(names)} are conflicting goals. Give one of them; only maximize and "
            "minimize combine. Limits go in at_least and at_most."
        )
