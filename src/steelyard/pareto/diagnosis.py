"""The verdict on a run, with the validation curve that supports it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec
import numpy as np

from steelyard.formatting import (
    escape_control_characters,
    format_html_table,
    format_text_table,
    to_nullable_list,
)

Verdict = Literal["improving", "converged", "no_better_than_baseline"]


@dataclass(frozen=True, eq=False, kw_only=True)
class ValidationCurve:
    """The deterministic policy's utility at k steps of training, on fixed seeds and weights."""

    steps: np.ndarray
    utilities: np.ndarray
    """Weighted totals in scaled units. Only their differences have a meaning."""
    intervals: np.ndarray
    """A 95% interval around each of `utilities`, for comparing them, (k, 2); NaN where unknown."""
    selected_step: int
    """The step of the policy that the run returns."""

    def to_json(self) -> dict[str, Any]:
        return {
            "steps": self.steps.tolist(),
            "utilities": self.utilities.tolist(),
            "intervals": to_nullable_list(self.intervals),
            "selected_step": self.selected_step,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        steps = np.array(msgspec.convert(fields["steps"], list[int]))
        return cls(
            steps=steps,
            utilities=np.array(fields["utilities"], float).reshape(len(steps)),
            intervals=np.array(fields["intervals"], float).reshape(len(steps), 2),
            selected_step=msgspec.convert(fields["selected_step"], int),
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """Compares equal to its `verdict`, as in `run.diagnosis == "converged"`."""

    verdict: Verdict
    evidence: tuple[str, ...]
    """Sentences; the first one states the verdict."""
    curve: ValidationCurve | None
    suggested_steps: int | None = None
    """The total of training steps to try next; None if more training is not advised."""
    next_command: str = ""
    """A shell command, or a Python call for a run without a directory.

    It is not stored, since the directory can move.
    """

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, str) and other == self.verdict)

    def __hash__(self) -> int:
        return hash(self.verdict)

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "evidence": list(self.evidence),
            "curve": self.curve and self.curve.to_json(),
            "suggested_steps": self.suggested_steps,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(
            verdict=msgspec.convert(fields["verdict"], Verdict),
            evidence=msgspec.convert(fields["evidence"], tuple[str, ...]),
            curve=None if fields["curve"] is None else ValidationCurve.from_json(fields["curve"]),
            suggested_steps=msgspec.convert(fields["suggested_steps"], int | None),
        )

    def __repr__(self) -> str:
        table = [format_text_table(self._format_rows())] if self.curve else []
        return "\n".join([*self._format_lines(), *table])

    def _repr_html_(self) -> str:
        return format_html_table(self._format_lines(), self._format_rows())

    def _format_lines(self) -> list[str]:
        lines = [f"Diagnosis: {self.verdict}", *self.evidence]
        if self.next_command:
            lines.append(f"Next: {self.next_command}")
        return list(map(escape_control_characters, lines))

    def _format_rows(self) -> list[list[str]]:
        if not (curve := self.curve):
            return [[]]
        return [["step", "validation utility", "95% interval", ""]] + [
            [
                f"{step:,}",
                f"{utility:.3f}",
                f"{low:.3f} to {high:.3f}" if np.isfinite(low) else "unknown",
                "returned" if step == curve.selected_step else "",
            ]
            for step, utility, (low, high) in zip(
                curve.steps, curve.utilities, curve.intervals, strict=True
            )
        ]
