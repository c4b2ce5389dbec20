"""The measured result of a controller that the policy is compared with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.formatting import to_nullable_list

BaselineKind = Literal["user", "constant", "random"]
Relation = Literal["dominates", "dominated", "trade_off", "undecided"]
"""How a point of the policy's front relates to a baseline, judged by paired intervals."""
_FLOAT_FIELDS = (
    "totals",
    "total_intervals",
    "total_stds",
    "returns",
    "length",
    "early_termination_rate",
    "differences",
    "difference_intervals",
    "utility_gain",
    "utility_gain_interval",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Baseline:
    """Totals and their differences are in the user's sign and unit. Unknown values are NaN."""

    name: str
    kind: BaselineKind
    description: str
    """Such as "always action 3"; empty for the user's controllers."""
    totals: np.ndarray
    """Mean undiscounted sums, (m,)."""
    total_intervals: np.ndarray
    """The 95% interval of each of `totals`, (m, 2)."""
    total_stds: np.ndarray
    """The standard deviation of one episode's totals, (m,)."""
    returns: np.ndarray
    """Mean discounted returns, in which more is better, (m,)."""
    episodes: int
    length: float
    """The mean episode length."""
    early_termination_rate: float
    rows: np.ndarray
    """The rows of the front that ran on the same seeds, (k,)."""
    differences: np.ndarray
    """Each of those rows' totals minus the baseline's, (k, m)."""
    difference_intervals: np.ndarray
    """The paired 95% interval of each of `differences`, (k, m, 2)."""
    relations: tuple[Relation, ...]
    """One for each of `rows`."""
    utility_gain: float
    """The policy's utility minus the baseline's, averaged over weights, in scaled units."""
    utility_gain_interval: tuple[float, float]
    is_outperformed: bool | None
    """Whether the policy is better than this baseline; None if there were too few episodes."""
    conclusion: str
    """Where the policy dominates and where it loses, as sentences."""

    def to_json(self) -> dict[str, Any]:
        numbers = {
            name: to_nullable_list(np.array(getattr(self, name), float)) for name in _FLOAT_FIELDS
        }
        return vars(self) | numbers | {"rows": self.rows.tolist(), "relations": [*self.relations]}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        try:
            arrays = {name: np.array(fields[name], float) for name in _FLOAT_FIELDS}
            rows = np.array(fields["rows"], int)
            shape = (len(rows), len(arrays["totals"]))
            low, high = arrays["utility_gain_interval"].tolist()
            parsed = {
                name: array if array.ndim else array.item() for name, array in arrays.items()
            } | {
                "rows": rows,
                "differences": arrays["differences"].reshape(shape),
                "difference_intervals": arrays["difference_intervals"].reshape(*shape, 2),
                "relations": tuple(fields["relations"]),
                "utility_gain_interval": (low, high),
            }
            return cls(**{**fields, **parsed})
        except (KeyError, TypeError, ValueError) as error:
            raise SteelyardError(f"Invalid JSON for a baseline: {error!r:.200}.") from None
