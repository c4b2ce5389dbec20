"""What validation measured. It is stored with the policy that it selected."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from steelyard.pareto.confidence import compute_interval
from steelyard.pareto.diagnosis import ValidationCurve


class PairedGain(NamedTuple):
    """The mean difference in scaled utility between two policies, with its 95% interval."""

    mean: float
    low: float
    high: float
    pair_count: int
    snapshot_step: int
    """The step of the policy that the last one is compared with."""

    @classmethod
    def from_differences(cls, differences: np.ndarray, snapshot_step: int) -> Self:
        low, high = compute_interval(differences[:, None])[0].tolist()
        return cls(float(differences.mean()), low, high, len(differences), snapshot_step)


@dataclass(frozen=True, eq=False, kw_only=True)
class ValidationResult:
    skip_reason: str = ""
    """Why there is no curve, as a clause."""
    curve: ValidationCurve | None = None
    prices: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    """For each episode, the vector whose product with sums of rewards is the scaled utility."""
    late_gain: PairedGain | None = None
    """The last policy's gain over the snapshot nearest to half of the steps."""
    selection_gain: PairedGain | None = None
    """If a snapshot is returned, its gain over the last policy on new episodes."""
    step_count: int = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "skip_reason": self.skip_reason,
            "curve": self.curve and self.curve.to_json(),
            "prices": self.prices.tolist(),
            "late_gain": self.late_gain,
            "selection_gain": self.selection_gain,
            "step_count": self.step_count,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(
            skip_reason=msgspec.convert(fields["skip_reason"], str),
            curve=None if fields["curve"] is None else ValidationCurve.from_json(fields["curve"]),
            prices=np.array(fields["prices"], float, ndmin=2),
            late_gain=msgspec.convert(fields["late_gain"], PairedGain | None),
            selection_gain=msgspec.convert(fields["selection_gain"], PairedGain | None),
            step_count=msgspec.convert(fields["step_count"], int),
        )


NO_SNAPSHOTS = ValidationResult(skip_reason="the run has no snapshots of its policy")
