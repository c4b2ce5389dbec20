"""The public Pareto front: the mean totals and returns of one policy across weight vectors."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from steelyard.formatting import escape_control_characters
from steelyard.optional import import_pandas
from steelyard.pareto import indicators
from steelyard.pareto.front_data import FrontData
from steelyard.pareto.selection.choice import Choice
from steelyard.pareto.selection.goals import Numbers
from steelyard.pareto.selection.limits import LimitsByName
from steelyard.pareto.selection.pick import pick_weights
from steelyard.pareto.selection.request import Request
from steelyard.pareto.table import FrontTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Front(FrontData):
    """Weight vectors and what they give, with selection, plotting and display."""

    def pick(
        self,
        maximize: str | Numbers | None = None,
        at_least: LimitsByName | None = None,
        *,
        minimize: str | Numbers | None = None,
        at_most: LimitsByName | None = None,
        max_min: Iterable[str] | Mapping[str, float] | None = None,
        target: Numbers | None = None,
        weights: Numbers | None = None,
        discounted: bool = False,
        mix: bool = False,
        confirm: bool = True,
        budget: int | None = None,
        seed: int = 0,
    ) -> Choice:
        """Select weights, and confirm them on new episodes. With no goal, select a compromise.

        Goals and limits apply to episode totals, in the user's sign and unit.

        Args:
            maximize: A maximized objective's name, or the weights of a sum of them.
            at_least: For maximized objectives, a bound on the mean total, or a `Limit`.
            minimize: A minimized objective or a sum of them. With `maximize`, it is subtracted.
            at_most: Limits for minimized objectives.
            max_min: Make the worst of these objectives' mean totals as good as possible. A
                mapping gives a scale by which each is divided.
            target: Totals to reach, or to miss by as little as possible.
            weights: Confirm this weight vector, instead of searching.
            discounted: Apply goals and limits to discounted sums.
            mix: Allow weights sampled for each episode, which reach the points between rows.
            confirm: If false, use only the front's estimates.
            budget: The maximum number of new episodes.
            seed: The seed of the new episodes.

        Raises:
            Unattainable: If no candidate can be shown to satisfy the limits.
        """
        request = Request.parse(
            self.objective_specs,
            maximize=maximize,
            minimize=minimize,
            max_min=max_min,
            target=target,
            weights=weights,
            at_least=at_least,
            at_most=at_most,
            discounted=discounted,
            mix=mix,
            budget=budget,
            seed=seed,
        )
        return pick_weights(self, request, confirm)

    def plot(self, figure: Figure | None = None, *, discounted: bool = False) -> Figure:
        """Draw totals and baselines on `figure`, or on a new pyplot figure.

        `discounted` draws discounted sums, with which a reference front is comparable.
        """
        from steelyard.pareto.plotting import draw_front

        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure()
        return draw_front(self, figure, discounted)

    def to_pandas(self) -> DataFrame:
        """The columns of `to_columns`. `attrs["units"]` maps each objective to its unit."""
        frame = import_pandas().DataFrame(self.to_columns())
        frame.attrs["units"] = {spec.name: spec.unit for spec in self.objective_specs}
        return frame

    def summary(self) -> dict[str, Any]:
        """The indicators as JSON values. Those that need `reference` are None without it."""
        reference = self.reference
        # Derived from the reference front if there is one, so that runs are comparable.
        reference_point = indicators.compute_reference_point(
            self.returns if reference is None else reference
        )
        volume: float | None = None
        if len(self.objectives) <= indicators.MAX_HYPERVOLUME_OBJECTIVES:
            is_dominated = (self.returns > reference_point).all(axis=1).any()
            volume = indicators.hypervolume(self.returns, reference_point) if is_dominated else 0.0
        loss = distance = None
        if reference is not None:
            loss = indicators.maximum_utility_loss(self.returns, reference, self.weights)
            distance = indicators.igd(self.returns, reference)
        return {
            "objectives": list(self.objectives),
            "gamma": self.gamma,
            "points": len(self),
            "non_dominated": len(self.non_dominated),
            "evaluation_steps": self.evaluation_steps,
            "delivered_utility": self.delivered_utility,
            "expected_utility": self.expected_utility,
            "hypervolume": volume,
            "hypervolume_reference_point": reference_point.tolist(),
            "reference_label": self.reference_label,
            "reference_utility": self.reference_utility,
            "share": self.share,
            "maximum_utility_loss": loss,
            "igd": distance,
        }

    def describe_utilities(self) -> str:
        """The delivered and expected utilities, as one sentence."""
        utility = (
            f"Discounted by γ = {self.gamma:g}: delivered utility {self.delivered_utility:.4g}"
        )
        if self.share is not None and self.share >= 0:
            utility += f" ({self.share:.1%} of {self.reference_label or 'the reference'})"
        elif self.reference is not None:
            utility += f" ({self.reference_label or 'reference'}: {self.reference_utility:.4g})"
        return escape_control_characters(
            f"{utility}; expected utility {self.expected_utility:.4g}."
        )

    def __repr__(self) -> str:
        return self._make_table().to_text()

    def _repr_html_(self) -> str:
        return self._make_table().to_html()

    def _make_table(self) -> FrontTable:
        return FrontTable(self, self.describe_utilities())
