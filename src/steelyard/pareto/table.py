"""A front as text or HTML: its best trade-offs and its baselines, in one table."""

import textwrap

import numpy as np

from steelyard.formatting import (
    MAX_LINE_WIDTH,
    escape_control_characters,
    format_estimate,
    format_html_table,
    format_quantity,
    format_weights,
    format_wrapped_table,
)
from steelyard.pareto.front_data import FrontData
from steelyard.pareto.view import compute_half_widths

MAX_DISPLAYED_ROWS = 12


class FrontTable:
    """Shows totals, or discounted returns if a stored front has no totals."""

    def __init__(self, front: FrontData, footer: str) -> None:
        self._front, self._footer = front, footer
        self._view = front.get_view()
        self._baselines = [] if self._view.is_discounted else list(front.baselines.values())
        rows = self._view.non_dominated
        self._non_dominated_count = len(rows)
        indices = np.linspace(0, len(rows) - 1, min(len(rows), MAX_DISPLAYED_ROWS))
        self._rows = rows[indices.round().astype(int)]
        self._stds = self._stack(self._view.stds, "total_stds")

    def to_text(self) -> str:
        def wrap(lines: list[str]) -> list[str]:
            return [textwrap.fill(line, MAX_LINE_WIDTH, subsequent_indent="  ") for line in lines]

        table = format_wrapped_table(self._format_rows(), key_count=2)
        return "\n".join([*wrap(self._format_header()), table, *wrap(self._format_footer())])

    def to_html(self) -> str:
        return format_html_table(self._format_header(), self._format_rows(), self._format_footer())

    def _stack(self, row_values: np.ndarray, baseline_field: str) -> np.ndarray:
        """The values of the displayed rows, and then those of the baselines."""
        baseline_values = [getattr(baseline, baseline_field) for baseline in self._baselines]
        return np.array([*row_values[self._rows], *baseline_values])

    def _format_header(self) -> list[str]:
        front, count = self._front, self._non_dominated_count
        suffix = f", {MAX_DISPLAYED_ROWS} of them below" if count > MAX_DISPLAYED_ROWS else ""
        lines = [
            f"Weights evaluated: {len(front):,}. Non-dominated points: {count:,}{suffix}.",
            f"{self._view.description}; ± gives 95% intervals of the means.",
        ]
        if (self._stds > 0).any():
            lines.append("std is the standard deviation between episodes.")
        if minimized := [spec.name for spec in front.objective_specs if spec.sign < 0]:
            lines.append(f"Lower is better for {', '.join(minimized)}.")
        if self._view.is_discounted:
            lines.append("This front has no totals; `steelyard evaluate` measures them.")
        return list(map(escape_control_characters, [*lines, *front.notes]))

    def _format_footer(self) -> list[str]:
        lines = [f"{baseline.name}: {baseline.conclusion}" for baseline in self._baselines]
        return list(map(escape_control_characters, [*lines, self._footer]))

    def _format_rows(self) -> list[list[str]]:
        front, specs = self._front, self._front.objective_specs
        means = self._stack(self._view.means, "totals")
        half_widths = compute_half_widths(
            means, self._stack(self._view.intervals, "total_intervals")
        )
        columns = [["", *[""] * len(self._rows), *(item.name for item in self._baselines)]]
        for spec, *estimates in zip(specs, means.T, half_widths.T, strict=True):
            columns.append([spec.label, *map(format_estimate, *estimates, strict=True)])
        weights = map(format_weights, front.weights[self._rows])
        columns.append(["weights", *weights, *(item.description for item in self._baselines)])
        for spec, stds in zip(specs, self._stds.T, strict=True):
            if (stds > 0).any():
                cells = ("" if np.isnan(std) else format_quantity(std, digits=3) for std in stds)
                columns.append([f"std {spec.name}", *cells])
        if front.lengths is not None:
            columns.append(["length", *map(format_quantity, self._stack(front.lengths, "length"))])
        if front.early_termination_rates is not None:
            rates = self._stack(front.early_termination_rates, "early_termination_rate")
            columns.append(["terminated early", *(f"{100 * rate:.3g}%" for rate in rates)])
        counts = self._stack(front.episodes, "episodes")
        columns.append(["episodes", *(f"{count:,}" for count in counts)])
        return [list(row) for row in zip(*columns, strict=True)]
