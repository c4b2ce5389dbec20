"""The arrays of a Pareto front, their derived quantities and their JSON form."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.formatting import describe_discount, describe_totals, to_nullable_list
from steelyard.objectives import Objective, get_signs, specs_to_json
from steelyard.pareto import indicators
from steelyard.pareto.baseline import Baseline
from steelyard.pareto.episodes import EpisodeSampler
from steelyard.pareto.geometry import validate_points
from steelyard.pareto.totals import QUANTILE_LEVELS, apply_signs, apply_signs_to_intervals
from steelyard.pareto.view import FrontView, compute_half_widths

SamplerFactory = Callable[[int], AbstractContextManager[EpisodeSampler]]
"""Maps a seed to a sampler of episodes that are independent of the front's estimates."""
_OPTIONAL_ARRAYS = {
    "intervals": float,
    "totals": float,
    "lengths": float,
    "selected": int,
    "total_intervals": float,
    "total_stds": float,
    "total_quantiles": float,
    "early_termination_rates": float,
}


@dataclass(frozen=True, eq=False, repr=False)
class FrontData:
    """One row for each evaluated weight vector, dominated rows included."""

    weights: np.ndarray
    returns: np.ndarray
    """Mean returns, discounted by `gamma`."""
    objectives: tuple[str, ...]
    gamma: float
    errors: np.ndarray
    """Standard errors of `returns`; NaN where unknown."""
    episodes: np.ndarray
    uniform: np.ndarray
    """A mask of the rows sampled uniformly in the user's units; utilities average over these."""
    evaluation_steps: int = 0
    reference: np.ndarray | None = None
    reference_label: str = ""
    intervals: np.ndarray | None = None
    """The 95% interval of each of `returns`, (rows, objectives, 2); NaN where unknown."""
    totals: np.ndarray | None = None
    """Mean undiscounted sums, in the user's sign and unit. None if a stored front lacks them."""
    lengths: np.ndarray | None = None
    """Mean episode lengths."""
    selected: np.ndarray | None = None
    """The rows that were non-dominated on separate episodes."""
    notes: tuple[str, ...] = ()
    """Caveats about the estimates, such as truncated or dropped episodes."""
    open_sampler: SamplerFactory | None = None
    """Runs the episodes that confirm a pick. None for a front loaded from JSON."""
    objective_specs: tuple[Objective, ...] = ()
    """One for each of `objectives`; by default, maximized and without a unit."""
    total_intervals: np.ndarray | None = None
    """The 95% interval of each of `totals`, (rows, objectives, 2); NaN where unknown."""
    total_stds: np.ndarray | None = None
    """The standard deviation of one episode's totals; NaN where unknown."""
    total_quantiles: np.ndarray | None = None
    """The `QUANTILE_LEVELS` of one episode's totals, (rows, objectives, levels)."""
    early_termination_rates: np.ndarray | None = None
    """The fraction of each row's episodes that terminated before the full episode length."""
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    horizon: int | None = None
    """The number of steps that totals cover in episodes that never end; None if all ended."""

    def __post_init__(self) -> None:
        names = tuple(self.objectives)
        fields = {
            "objectives": names,
            "objective_specs": tuple(self.objective_specs) or tuple(map(Objective, names)),
            "gamma": float(self.gamma),
            "weights": validate_points(self.weights, names),
            "returns": validate_points(self.returns, names),
            "errors": np.array(self.errors, np.float64),
            "episodes": np.array(self.episodes, np.int64),
            "uniform": np.array(self.uniform, bool),
            "evaluation_steps": int(self.evaluation_steps),
            "reference": None if self.reference is None else validate_points(self.reference, names),
            "notes": tuple(map(str, self.notes)),
        }
        for name, dtype in _OPTIONAL_ARRAYS.items():
            if (values := getattr(self, name)) is not None:
                fields[name] = np.array(values, dtype)
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        shapes = {self.weights.shape, self.returns.shape, self.errors.shape}
        if len(shapes) > 1 or {self.episodes.shape, self.uniform.shape} != {(len(self),)}:
            raise SteelyardError(
                f"A front with returns of shape {self.returns.shape} needs matching arrays; got "
                f"weights {self.weights.shape}, errors {self.errors.shape}, "
                f"episodes {self.episodes.shape} and uniform {self.uniform.shape}."
            )
        self._check_optional_fields()

    def _check_optional_fields(self) -> None:
        rows, table = (len(self),), self.returns.shape
        expected_shapes = {
            "intervals": (*table, 2),
            "totals": table,
            "total_intervals": (*table, 2),
            "total_stds": table,
            "total_quantiles": (*table, len(QUANTILE_LEVELS)),
            "lengths": rows,
            "early_termination_rates": rows,
        }
        for name, shape in expected_shapes.items():
            if (values := getattr(self, name)) is not None and values.shape != shape:
                raise SteelyardError(f"A front's {name} need shape {shape}; got {values.shape}.")
        if (names := tuple(spec.name for spec in self.objective_specs)) != self.objectives:
            raise SteelyardError(f"objective_specs names {names}, not {self.objectives}.")

    def __len__(self) -> int:
        return len(self.returns)

    @property
    def signs(self) -> np.ndarray:
        """More is better in `totals * signs`."""
        return get_signs(self.objective_specs)

    @property
    def distinct_rows(self) -> np.ndarray:
        """The index of one row for each distinct vector of totals, or without them, of returns."""
        return self.get_view().distinct_rows

    @property
    def non_dominated(self) -> np.ndarray:
        """The indices of the rows with non-dominated totals, or without totals, returns.

        They are sorted from the worst to the best in the first objective. They were selected on
        other episodes than those behind the estimates, so under noise one may seem dominated.
        """
        return self.get_view().non_dominated

    @property
    def return_intervals(self) -> np.ndarray:
        """`intervals`, or if a stored front lacks them, Student's intervals from `errors`."""
        if self.intervals is not None:
            return self.intervals
        from scipy.special import stdtrit

        half_widths = stdtrit(self.episodes[:, None] - 1, 0.975) * self.errors
        return self.returns[..., None] + half_widths[..., None] * [-1, 1]

    @property
    def half_widths(self) -> np.ndarray:
        """The distance from each of `returns` to the further end of its 95% interval."""
        return compute_half_widths(self.returns, self.return_intervals)

    def get_view(self, discounted: bool | None = None) -> FrontView:
        """The estimates of totals or of discounted sums; by default, of totals if there are any."""
        signs, baselines = self.signs, self.baselines.items()
        reference = None if self.reference is None else apply_signs(self.reference, signs)
        if discounted or (discounted is None and self.totals is None):
            return FrontView(
                is_discounted=True,
                description=describe_discount(self.gamma),
                signs=signs,
                weights=self.weights,
                means=apply_signs(self.returns, signs),
                intervals=apply_signs_to_intervals(self.return_intervals, signs),
                stds=self.errors * np.sqrt(self.episodes)[:, None],
                quantiles=None,
                selected=self.selected,
                baseline_means={name: apply_signs(item.returns, signs) for name, item in baselines},
                reference=reference,
            )
        if self.totals is None:
            raise SteelyardError(
                "This front has only discounted returns, so its totals must be measured: run "
                "`steelyard evaluate RUN_DIRECTORY`, or call steelyard.evaluate(policy, env). "
                "To use the discounted returns instead, give discounted=True (--discounted)."
            )
        intervals, stds, shape = self.total_intervals, self.total_stds, self.totals.shape
        return FrontView(
            is_discounted=False,
            description=describe_totals(self.horizon),
            signs=signs,
            weights=self.weights,
            means=self.totals,
            intervals=np.full((*shape, 2), np.nan) if intervals is None else intervals,
            stds=np.full(shape, np.nan) if stds is None else stds,
            quantiles=self.total_quantiles,
            selected=self.selected,
            baseline_means={name: item.totals for name, item in baselines},
            reference=reference if self.gamma == 1 else None,
        )

    @property
    def delivered_utility(self) -> float:
        """The mean of w·(return obtained when the policy is given w)."""
        rows = self._utility_mask
        return indicators.delivered_utility(self.returns[rows], self.weights[rows])

    @property
    def expected_utility(self) -> float:
        """The mean of the best w·v over all the front's points."""
        return indicators.expected_utility(self.returns, self.weights[self._utility_mask])

    @property
    def reference_utility(self) -> float | None:
        """The expected utility of the reference front, for the same weights."""
        if self.reference is None:
            return None
        return indicators.expected_utility(self.reference, self.weights[self._utility_mask])

    @property
    def share(self) -> float | None:
        """`delivered_utility / reference_utility`; None unless the denominator is positive."""
        utility = self.reference_utility
        return None if utility is None or utility <= 0 else self.delivered_utility / utility

    @property
    def _utility_mask(self) -> np.ndarray:
        # A front of weights that the user listed has no uniform rows.
        return self.uniform if self.uniform.any() else ~self.uniform

    def to_columns(self) -> dict[str, np.ndarray]:
        """A table with one entry for each row, by column name. Unknown values are NaN."""
        columns: dict[str, np.ndarray] = {}

        def add_columns(prefix: str, values: np.ndarray | None) -> None:
            if values is not None:
                names = (f"{prefix} {name}" for name in self.objectives)
                columns.update(zip(names, values.T, strict=True))

        add_columns("weight", self.weights)
        add_columns("discounted return", self.returns)
        add_columns("standard error", self.errors)
        columns |= {"episodes": self.episodes, "gamma": np.full(len(self), self.gamma)}
        add_columns("total", self.totals)
        if self.total_intervals is not None:
            add_columns("interval low", self.total_intervals[..., 0])
            add_columns("interval high", self.total_intervals[..., 1])
        add_columns("standard deviation", self.total_stds)
        optional = {"length": self.lengths, "early termination rate": self.early_termination_rates}
        columns |= {name: values for name, values in optional.items() if values is not None}
        return columns | {"non-dominated": np.isin(np.arange(len(self)), self.non_dominated)}

    def to_json(self) -> dict[str, Any]:
        return {
            "objectives": list(self.objectives),
            "gamma": self.gamma,
            "weights": self.weights.tolist(),
            "returns": self.returns.tolist(),
            "errors": to_nullable_list(self.errors),
            "episodes": self.episodes.tolist(),
            "uniform": self.uniform.tolist(),
            "evaluation_steps": self.evaluation_steps,
            "reference": None if self.reference is None else self.reference.tolist(),
            "reference_label": self.reference_label,
            "notes": list(self.notes),
            "objective_specs": specs_to_json(self.objective_specs),
            "baselines": [baseline.to_json() for baseline in self.baselines.values()],
            "horizon": self.horizon,
        } | {
            name: None if (values := getattr(self, name)) is None else to_nullable_list(values)
            for name in _OPTIONAL_ARRAYS
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        try:
            specs = tuple(Objective(**spec) for spec in fields.get("objective_specs", ()))
            baselines = [Baseline.from_json(item) for item in fields.get("baselines", ())]
            parsed = {
                "objective_specs": specs,
                "baselines": {baseline.name: baseline for baseline in baselines},
            }
            return cls(**{**fields, **parsed}, open_sampler=None)
        except (TypeError, ValueError) as error:
            raise SteelyardError(f"Invalid JSON for a front: {error}.") from None
