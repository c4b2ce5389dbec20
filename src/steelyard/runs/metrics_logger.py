"""Average the agent's training metrics over each report interval, and log them to metrics.csv."""

import math
from collections.abc import Mapping

import numpy as np

from steelyard.storage.csv_log import LogPosition
from steelyard.storage.metrics import (
    COUNTER_COLUMNS,
    MetricColumns,
    MetricsLogFile,
    make_empty_metric_columns,
    make_metric_columns,
)


class MetricsLogger:
    """Writes one row for each report interval that has gradient steps.

    `start` and `sums` restore the state of a checkpoint, which may lie inside an interval.
    """

    def __init__(
        self, log_file: MetricsLogFile | None, start: LogPosition, sums: Mapping[str, float]
    ) -> None:
        self.log_file = log_file
        self.sums = dict(sums)
        """Each metric summed over the current interval's gradient steps, and "update_count"."""
        previous_rows = log_file.truncate(start) if log_file else make_empty_metric_columns()
        self._blocks = [previous_rows] if len(previous_rows["step"]) else []

    def accumulate_metrics(self, metrics: Mapping[str, float]) -> None:
        """Add the `ChunkResult.metrics` of one chunk, weighted by its "update_count"."""
        for name, value in metrics.items():
            total = value if name == "update_count" else value * metrics["update_count"]
            self.sums[name] = self.sums.get(name, 0.0) + total

    def finish_interval(self, step: int) -> dict[str, float]:
        """Log and return the means since the previous call; empty without gradient steps."""
        sums, self.sums = self.sums, {}
        if not (update_count := sums.pop("update_count", 0)):
            return {}
        means = {name: sums[name] / update_count for name in sorted(sums)}
        metrics = {"update_count": update_count, **means}
        # The first row fixes the columns, even if another version resumes the run.
        names = list(self._blocks[0]) if self._blocks else [*COUNTER_COLUMNS, *means]
        row = {"step": step, **metrics}
        block = make_metric_columns(names, np.array([[row.get(name, math.nan) for name in names]]))
        self._blocks.append(block)
        if self.log_file:
            self.log_file.append(block)
        return metrics

    def get_columns(self) -> MetricColumns:
        blocks = self._blocks or [make_empty_metric_columns()]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
