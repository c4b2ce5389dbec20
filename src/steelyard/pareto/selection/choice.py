"""The result of `Front.pick`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard.formatting import (
    describe_discount,
    describe_totals,
    format_html_table,
    format_quantity,
    format_text_table,
    format_weights,
    to_nullable_list,
)
from steelyard.objectives import Objective, get_signs
from steelyard.pareto.selection.request import Request
from steelyard.pareto.totals import apply_signs, apply_signs_to_intervals


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Choice:
    """The selected weights, or mixture of weights, and the estimates of what they give.

    Estimates are from new episodes, unless none were run. Intervals are 95%; NaN where unknown.
    """

    request: Request
    gamma: float
    components: np.ndarray
    """The weights to give the policy: one row, or several for a mixture."""
    probabilities: np.ndarray
    totals: np.ndarray | None
    """Mean undiscounted sums, in the user's sign and unit. None if a stored front lacks them."""
    total_intervals: np.ndarray | None
    """The low and high ends of each of `totals`, (m, 2)."""
    returns: np.ndarray
    """Mean discounted returns, in which more is better."""
    intervals: np.ndarray
    """The low and high ends of each of `returns`, (m, 2)."""
    limit_probabilities: dict[str, float]
    """For each objective with a probability limit, the fraction of episodes within the limit."""
    limit_probability_intervals: dict[str, tuple[float, float]]
    length: float | None
    """The mean episode length. None if a stored front lacks it."""
    horizon: int | None
    """The number of steps that totals cover in episodes that never end; None if all ended."""
    confirmed: bool
    episodes: int
    """The sample size of the estimates."""
    episodes_played: int
    """The number of episodes that `pick` ran, including those of rejected candidates."""
    evaluation_steps: int
    """The environment steps of those episodes."""
    status: str
    """The error rate of the confirmation, or the cause of its failure and the remedy."""

    @property
    def objective_specs(self) -> tuple[Objective, ...]:
        return self.request.objective_specs

    @property
    def objectives(self) -> tuple[str, ...]:
        return tuple(objective.name for objective in self.objective_specs)

    @property
    def is_mixture(self) -> bool:
        return len(self.components) > 1

    @property
    def weights(self) -> np.ndarray:
        """The weights for `policy.act`. A mixture has a row for each component: use `draw`."""
        return self.components if self.is_mixture else self.components[0]

    def draw(self, rng: np.random.Generator | int | None = None) -> np.ndarray:
        """Sample the weights for one episode. Pass a generator, or a new seed for each episode."""
        return np.random.default_rng(rng).choice(self.components, p=self.probabilities)

    def to_json(self) -> dict[str, Any]:
        arrays = {
            name: None if (values := getattr(self, name)) is None else to_nullable_list(values)
            for name in ("totals", "total_intervals", "returns", "intervals")
        }
        return {
            "objectives": list(self.objectives),
            "units": [objective.unit for objective in self.objective_specs],
            "gamma": self.gamma,
            **self.request.to_json(),
            "weights": self.weights.tolist(),
            "probabilities": self.probabilities.tolist(),
            **arrays,
            "limit_probabilities": self.limit_probabilities,
            "limit_probability_intervals": self.limit_probability_intervals,
            "length": self.length,
            "horizon": self.horizon,
            "confirmed": self.confirmed,
            "episodes": self.episodes,
            "episodes_played": self.episodes_played,
            "evaluation_steps": self.evaluation_steps,
            "status": self.status,
        }

    def describe_sums(self) -> str:
        if self.request.is_discounted:
            return describe_discount(self.gamma)
        return describe_totals(self.horizon)

    def format_table(self) -> str:
        return format_text_table(self._format_rows())

    def __repr__(self) -> str:
        return "\n".join([*self._format_lines(), self.format_table()])

    def _repr_html_(self) -> str:
        return format_html_table(self._format_lines(), self._format_rows())

    def _format_lines(self) -> list[str]:
        if self.is_mixture:
            usage = ["Sample the weights at the start of each episode:"] + [
                f"  with probability {probability:.6g}: {format_weights(weights)}"
                for weights, probability in zip(self.components, self.probabilities, strict=True)
            ]
        else:
            usage = [f"  policy.act(obs, {format_weights(self.weights)})"]
        lines = [f"For {self.request}:", *usage, self.status]
        if self.episodes_played:
            steps = self.evaluation_steps
            lines.append(f"The pick ran {self.episodes_played:,} episodes ({steps:,} steps).")
        length = "" if self.length is None else f" Mean episode length: {self.length:,.6g}."
        return [*lines, f"{self.describe_sums()}.{length}"]

    def _format_rows(self) -> list[list[str]]:
        columns = [["objective", *(objective.label for objective in self.objective_specs)]]
        if self.request.is_discounted:
            signs = get_signs(self.objective_specs)
            columns += _format_estimates(
                "discounted return",
                apply_signs(self.returns, signs),
                apply_signs_to_intervals(self.intervals, signs),
            )
        if self.totals is not None and self.total_intervals is not None:
            columns += _format_estimates("mean total", self.totals, self.total_intervals)
        if self.limit_probabilities:
            columns.append(["episodes within limit", *map(self._format_rate, self.objectives)])
        return [list(row) for row in zip(*columns, strict=True)]

    def _format_rate(self, name: str) -> str:
        if name not in self.limit_probabilities:
            return ""
        rates = (self.limit_probabilities[name], *self.limit_probability_intervals[name])
        return "{:.4g}% ({:.4g}% to {:.4g}%)".format(*(100 * rate for rate in rates))


def _format_estimates(title: str, means: np.ndarray, intervals: np.ndarray) -> list[list[str]]:
    def format_number(value: float) -> str:
        return format_quantity(value, digits=5)

    ranges = [
        "unknown" if np.isnan(interval).any() else " to ".join(map(format_number, interval))
        for interval in intervals
    ]
    return [[title, *map(format_number, means)], ["95% interval", *ranges]]
