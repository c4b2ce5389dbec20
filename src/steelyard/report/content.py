"""What the report shows of one run."""

import shlex
from dataclasses import dataclass
from typing import Any, Self

from steelyard.objectives import Objective
from steelyard.pareto.diagnosis import Diagnosis, ValidationCurve
from steelyard.pareto.front import Front
from steelyard.report import points
from steelyard.report.commands import Command, encode_code_fragments, make_portable_command
from steelyard.report.curves import compute_curves
from steelyard.storage.run_directory import RunDirectory, RunSettings

RUN_COLOR_COUNT = 6
"""The number of --run-N properties in assets/theme.css."""


@dataclass(frozen=True)
class RunContent:
    directory: RunDirectory
    name: str
    color: str
    settings: RunSettings
    front: Front | None
    diagnosis: Diagnosis | None
    training_curves: dict[str, Any]
    episode_count: int
    steps: int

    @classmethod
    def load(cls, directory: RunDirectory, name: str, index: int) -> Self:
        """`index` is the run's position in an overlay."""
        log = directory.load_episodes()
        return cls(
            # Constructed from the absolute path, which its commands then contain.
            directory=RunDirectory(directory.path),
            name=name,
            color=f"run-{index % RUN_COLOR_COUNT}",
            settings=directory.load_settings(),
            front=directory.load_front(),
            diagnosis=directory.load_diagnosis(),
            training_curves=compute_curves(log),
            episode_count=len(log),
            steps=max(directory.load_policy_metadata().step, int(log.step.max(initial=0))),
        )

    @property
    def has_totals(self) -> bool:
        return self.front is not None and self.front.totals is not None

    @property
    def measure(self) -> str | None:
        return points.describe_measure(self.front) if self.front else None

    @property
    def validation_curve(self) -> ValidationCurve | None:
        return self.diagnosis.curve if self.diagnosis else None

    @property
    def next_command(self) -> Command | None:
        if self.diagnosis is None:
            return None
        command = self.directory.format_next_command(self.diagnosis)
        return make_portable_command(self.directory, command)

    @property
    def evaluate_command(self) -> Command:
        return make_portable_command(self.directory, self.directory.format_env_command("evaluate"))

    def to_json(self) -> dict[str, Any]:
        front, curve = self.front, self.validation_curve
        return {
            "name": self.name,
            "color": self.color,
            "measure": self.measure,
            "points": points.encode_points(front) if front else [],
            "baselines": points.encode_baselines(front) if front else [],
            "reference": points.encode_reference(front) if front else None,
            "validationCurve": curve and curve.to_json(),
            "trainingCurves": self.training_curves,
            "code": encode_code_fragments(self.directory, self.has_totals),
        }


def encode_objective(objective: Objective) -> dict[str, Any]:
    return {
        "name": objective.name,
        "unit": objective.unit,
        "label": objective.label,
        "sign": objective.sign,
        "pythonName": repr(objective.name),
        "shellName": shlex.quote(objective.name),
    }
