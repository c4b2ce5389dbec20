"""One run of a sweep: its arguments, and its result."""

import dataclasses
import os
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from steelyard.agents import registry
from steelyard.formatting import escape_control_characters
from steelyard.objectives import ObjectivesArgument
from steelyard.storage import serialization
from steelyard.storage.episodes import EpisodeLog
from steelyard.storage.errors import DamagedFileError
from steelyard.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from steelyard.agents.base import AgentConfig
    from steelyard.runs.result import Run

RESULT_FILENAME = "result.safetensors"
"""Written last, so it marks a job as finished."""
_MEASURED_PREFIX = "measured/"
_MAX_NAME_LENGTH = 60
_MAX_LISTED_FAILURES = 3


@dataclass(frozen=True)
class Job:
    """Arguments of `train`, and the measurements to store for the run."""

    name: str
    """The run directory, relative to the sweep's output directory, with "/" as the separator."""
    env: Any = field(repr=False)
    """Not in the repr, like `weights` and `measure`, since it may contain credentials."""
    agent: str | AgentConfig | None = None
    seed: int = 0
    steps: int | None = None
    gamma: float | None = None
    weights: Any = field(default=None, repr=False)
    copies: int | None = None
    """The maximum number of open environment instances."""
    evaluate: bool = True
    curve_points: int = 0
    """The number of points in the learning curve."""
    measure: Callable[[Run], Mapping[str, Any]] | None = field(default=None, repr=False)
    """Called on the finished run; the arrays that it returns are stored with the result."""
    objectives: ObjectivesArgument | None = None
    env_kwargs: Mapping[str, Any] | None = field(default=None, repr=False)
    baselines: Mapping[str, Any] | None = field(default=None, repr=False)

    def get_directory(self, output_directory: Path) -> Path:
        return output_directory.joinpath(*map(_sanitize_filename, self.name.split("/")))

    def get_agent_config(self) -> AgentConfig | None:
        return (
            registry.get_config_class(self.agent)() if isinstance(self.agent, str) else self.agent
        )

    def find_input_files(self) -> dict[str, Path]:
        """The existing files that `env`, `weights` and the baselines refer to, by key."""
        values = {"weights": self.weights}
        for key, value in self._list_callables().items():
            if isinstance(value, str) and (script := value.rpartition(":")[0]).endswith(".py"):
                values[key] = script
        paths = {
            key: Path(value).expanduser()
            for key, value in values.items()
            if isinstance(value, str | Path)
        }
        return {key: path for key, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113

    def replace_input_files(self, paths: Mapping[str, Path]) -> Self:
        """Returns the same job with other paths for its input files, by key."""
        env, *controllers = (
            f"{paths[key]}:{value.rpartition(':')[2]}" if key in paths else value
            for key, value in self._list_callables().items()
        )
        baselines = self.baselines and dict(zip(self.baselines, controllers, strict=True))
        weights = paths.get("weights", self.weights)
        return dataclasses.replace(self, env=env, weights=weights, baselines=baselines)

    def _list_callables(self) -> dict[str, Any]:
        controllers = enumerate((self.baselines or {}).values())
        return {"env": self.env} | {f"baseline-{index}": value for index, value in controllers}


@dataclass(frozen=True, eq=False)
class Result:
    job: Job
    output_directory: Path
    """The run directory, which has no checkpoint and no report."""
    error: str | None = None
    """The error message; None if the run finished."""
    steps: int = 0
    seconds: float = 0.0
    """Training time, including compilation and excluding evaluation."""
    curve: np.ndarray = field(default_factory=lambda: np.empty((0, 3)), repr=False)
    """Rows of step, seconds and delivered utility."""
    measured: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """The output of `job.measure`."""

    def episodes(self) -> EpisodeLog:
        """Loads the log of training episodes."""
        return RunDirectory(self.output_directory).load_episodes()


def save_result(
    directory: Path, steps: int, seconds: float, curve: np.ndarray, measured: Mapping[str, Any]
) -> None:
    arrays = {f"{_MEASURED_PREFIX}{name}": array for name, array in measured.items()}
    metadata = {"steps": steps, "seconds": seconds}
    serialization.save_safetensors(directory / RESULT_FILENAME, metadata, {"curve": curve} | arrays)


def load_result(job: Job, directory: Path) -> Result:
    try:
        metadata, arrays = serialization.load_safetensors(directory / RESULT_FILENAME)
    except DamagedFileError as error:
        return Result(job, directory, f"{error} Delete {directory} to run the job again.")
    curve = arrays.pop("curve")
    measured = {name.removeprefix(_MEASURED_PREFIX): array for name, array in arrays.items()}
    return Result(job, directory, None, metadata["steps"], metadata["seconds"], curve, measured)


def describe_failures(results: Sequence[Result]) -> str:
    """Lists each distinct error once, under the names of the jobs that failed with it."""
    names_by_error: dict[str, list[str]] = {}
    for result in results:
        if result.error:
            names_by_error.setdefault(result.error, []).append(result.job.name)
    lines = []
    for error, names in names_by_error.items():
        omitted_count = len(names) - _MAX_LISTED_FAILURES
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        lines.append(f"Failed: {', '.join(names[:_MAX_LISTED_FAILURES])}{suffix}")
        lines.extend(f"    {line}" for line in error.splitlines())
    return "\n".join(map(escape_control_characters, lines))


def _sanitize_filename(text: str) -> str:
    name = re.sub(r"[^\w.=]+", "-", text, flags=re.ASCII).strip("-.")
    if name == text and 0 < len(name) <= _MAX_NAME_LENGTH:
        return name
    # The checksum distinguishes names that differ only in the removed characters.
    return f"{name[:_MAX_NAME_LENGTH] or 'run'}-{zlib.crc32(text.encode(errors='replace')):08x}"
