"""Accumulate the metrics of `Agent.update` on the device."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from steelyard.errors import SteelyardError
from steelyard.types import Metrics

_COUNT_NAME = "update_count"


class MetricSums(eqx.Module):
    """Sums of metrics weighted by "update_count". They form one vector, to add in one kernel."""

    names: tuple[str, ...] = eqx.field(static=True)
    """The metrics other than "update_count"."""
    sums: Any
    """The total "update_count", then the weighted sum for each of `names`."""

    @classmethod
    def from_names(cls, metric_names: tuple[str, ...]) -> Self:
        """Return zero sums, on the host."""
        if metric_names and _COUNT_NAME not in metric_names:
            raise SteelyardError(
                f"The agent's update returned the metrics {list(metric_names)} without "
                f"{_COUNT_NAME!r}, the number of gradient steps that they are averaged over."
            )
        names = tuple(name for name in metric_names if name != _COUNT_NAME)
        return cls(names, np.zeros(1 + len(names), np.float32))

    def add_update(self, metrics: Metrics) -> MetricSums:
        return self._merge_update(metrics, self.sums)

    def replace_with_update(self, metrics: Metrics) -> MetricSums:
        """Discard the earlier sums, unless this update made no gradient step."""
        return self._merge_update(metrics, 0)

    def compute_means(self) -> dict[str, float]:
        """Return the weighted means and the total "update_count", or {} if that total is 0."""
        update_count, *sums = np.asarray(self.sums).tolist()
        if not update_count:
            return {}
        means = {name: total / update_count for name, total in zip(self.names, sums, strict=True)}
        return means | {_COUNT_NAME: update_count}

    def _merge_update(self, metrics: Metrics, initial_sums: Any) -> MetricSums:
        if not metrics:
            return self
        update_count = jnp.asarray(metrics[_COUNT_NAME], jnp.float32)
        values = jnp.array([1, *(metrics[name] for name in self.names)], jnp.float32)
        # A mean over zero gradient steps may be NaN, so a weight of zero is not enough.
        sums = jnp.where(update_count > 0, initial_sums + update_count * values, self.sums)
        return MetricSums(self.names, sums)
