"""The files of a run directory. They are data: no name in them is imported or executed."""

import copy
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NotRequired, Self, TypedDict

import filelock
import msgspec
import numpy as np

from steelyard.config import Count, Fraction
from steelyard.errors import SteelyardError
from steelyard.objectives import get_stored_specs
from steelyard.pareto.diagnosis import Diagnosis
from steelyard.pareto.front import Front
from steelyard.specs import WarmStart
from steelyard.storage import serialization
from steelyard.storage.atomic import TEMPORARY_PREFIX, remove_temporary_files
from steelyard.storage.csv_files import write_csv
from steelyard.storage.csv_log import LogPosition
from steelyard.storage.episodes import EpisodeLayout, EpisodeLog, EpisodeLogFile
from steelyard.storage.errors import DamagedFileError, translate_read_errors, translate_write_errors
from steelyard.storage.filesystem import SOFT_LOCK_SUFFIX, acquire_lock, make_absolute, remove_file
from steelyard.storage.metrics import MetricColumns, MetricsLogFile

SETTINGS_FILENAME = "run.json"
POLICY_FILENAME = "policy.safetensors"
CHECKPOINT_FILENAME = "checkpoint.safetensors"
SCHEDULE_FILENAME = "schedule.safetensors"
INITIAL_PARAMS_FILENAME = "initial_params.safetensors"
EPISODES_FILENAME = "episodes.csv"
METRICS_FILENAME = "metrics.csv"
FRONT_FILENAME = "front.json"
FRONT_TABLE_FILENAME = "front.csv"
FRONT_FIGURE_FILENAME = "front.png"
REPORT_FILENAME = "report.html"
_FRONT_VIEW_FILENAMES = (REPORT_FILENAME, FRONT_FIGURE_FILENAME, FRONT_TABLE_FILENAME)
_LOCK_FILENAME = ".lock"
_SOFT_LOCK_FILENAME = f"{_LOCK_FILENAME}{SOFT_LOCK_SUFFIX}"

Arrays = dict[str, np.ndarray]


class EnvChange(TypedDict):
    """A resume on a different environment, with the labels of both."""

    step: int
    old_env: str
    new_env: str


class RunSettings(TypedDict):
    """Everything that determines a run's results."""

    agent: str
    options: dict[str, Any]
    """The agent's config, with all defaults resolved."""
    env: str
    """The environment's display label."""
    env_factory: dict[str, Any]
    env_digests: dict[str, str]
    """From `compute_env_digests`. If empty, environments are compared by `env`."""
    env_changes: list[EnvChange]
    gamma: Fraction
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
    steps: Count
    num_envs: Count
    objectives: list[str]
    spaces: dict[str, Any]
    schedule: Any
    has_external_weights: bool
    """The `RunSpec` field of the same name."""
    has_regret: bool
    """Whether the episode log has a regret column."""
    has_totals: bool
    """Whether the episode log has a total for each objective."""
    versions: dict[str, str]
    baselines: NotRequired[dict[str, str]]
    """The display label of each of the user's baselines, by name. Absent if there are none."""
    evaluation_budget: NotRequired[Count]
    """Absent for the default, which depends on the steps taken."""
    warm_start: NotRequired[WarmStart]
    """The `RunSpec` field of the same name. Absent for a run without `initial_policy`."""


class CheckpointMetadata(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The progress of a run when a checkpoint or a policy was saved."""

    step: int = 0
    seconds: float = 0.0
    episode_log: LogPosition = LogPosition()
    metrics_log: LogPosition = LogPosition()
    is_final: bool = False
    """Whether the policy has been through the validation and calibration that end a run."""
    calibration_step_count: int = 0
    """With `is_final`, the environment steps that calibration took."""
    dropped_episode_count: int = 0


class StoredArrays(NamedTuple):
    metadata: CheckpointMetadata
    data: dict[str, Any]
    arrays: Arrays


class NoCheckpointError(SteelyardError):
    """The run has not written its first checkpoint."""


class RunDirectoryLockedError(SteelyardError):
    """Another process is writing to the run directory."""


class RunDirectory:
    """Reads need no lock. Writes happen inside `create_run` or `lock_for_writing`."""

    def __init__(self, path: str | Path) -> None:
        if not isinstance(path, str | os.PathLike):
            raise SteelyardError(f"Expected the path of a run directory, not {path!r:.200}.")
        self.path = make_absolute(path)
        self._given_path = Path(path).expanduser()

    @property
    def display_path(self) -> Path:
        """The path as it was given, unless the working directory has changed since."""
        with suppress(OSError):
            if self._given_path.absolute() == self.path:
                return self._given_path
        return self.path

    @property
    def contains_run(self) -> bool:
        with translate_read_errors(self.path):
            return (self.path / SETTINGS_FILENAME).exists()

    @classmethod
    def create_numbered(cls, parent: Path, name: str) -> Self:
        """Create the first unused directory `parent/NAME-N`. `mkdir` reserves it atomically."""
        stem = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[-60:] or "run"
        with translate_write_errors(parent):
            parent.mkdir(exist_ok=True)
            number = 1
            while True:
                with suppress(FileExistsError):
                    (path := parent / f"{stem}-{number}").mkdir()
                    return cls(path)
                number += 1

    def format_command(self, name: str, *options: str) -> str:
        """The shell-quoted `steelyard` subcommand `name` for this directory."""
        return shlex.join(["steelyard", name, str(self.display_path), *options])

    def get_env_option(self) -> list[str]:
        """The `--env` option that commands need if the environment is user code, or else []."""
        settings = self.load_settings()
        if "id" in settings["env_factory"]:
            return []
        return ["--env", _format_code_reference(settings["env"])]

    def format_env_command(self, name: str, *options: str) -> str:
        """`format_command`, with the options that supply what is not stored of the environment."""
        env_options = self.get_env_option()
        for kwarg_name in self.load_settings()["env_factory"].get("kwarg_digests", ()):
            env_options += ["--env-kwarg", f"{kwarg_name}=VALUE"]
        return self.format_command(name, *options, *env_options)

    def format_resume_command(self, steps: int | None = None) -> str:
        """With the options that name the user's code, which a run directory does not store."""
        options = ["--steps", str(steps)] if steps else []
        for name, label in self.load_settings().get("baselines", {}).items():
            options += ["--baseline", f"{name}={_format_code_reference(label)}"]
        return self.format_env_command("resume", *options)

    def format_next_command(self, diagnosis: Diagnosis) -> str:
        if diagnosis.suggested_steps:
            return self.format_resume_command(diagnosis.suggested_steps)
        return self.format_env_command("pick")

    def load_settings(self) -> RunSettings:
        if not self.contains_run:
            reason = f"has no {SETTINGS_FILENAME}" if self.path.exists() else "does not exist"
            raise SteelyardError(
                f"{self.path} {reason}, so there is no run to open. "
                "Give a directory that training wrote."
            )
        with translate_read_errors(self.path / SETTINGS_FILENAME):
            return msgspec.convert(
                serialization.load_json(self.path / SETTINGS_FILENAME), RunSettings
            )

    def load_policy(self) -> StoredArrays:
        self.load_settings()
        if stored := self._load_arrays(POLICY_FILENAME):
            return stored
        raise NoCheckpointError(
            f"{self.path} has no {POLICY_FILENAME}: no checkpoint was reached. "
            f"Continue the run with: {self.format_command('resume')}"
        )

    def load_checkpoint(self) -> StoredArrays | None:
        return self._load_arrays(CHECKPOINT_FILENAME)

    def load_schedule_arrays(self) -> Arrays:
        """The rows of a weight schedule that is too long for the settings file."""
        if not (self.path / SCHEDULE_FILENAME).exists():
            raise DamagedFileError(
                f"{self.path} has no {SCHEDULE_FILENAME}. Restore that file from a backup, or give "
                "the CSV file again: steelyard.resume(out, weights=path)."
            )
        return serialization.load_safetensors(self.path / SCHEDULE_FILENAME)[1]

    def load_initial_params(self) -> Arrays:
        """The parameters of step 0, which a warm start needs until its first checkpoint."""
        if not (self.path / INITIAL_PARAMS_FILENAME).exists():
            raise DamagedFileError(
                f"{self.path} has neither {CHECKPOINT_FILENAME} nor {INITIAL_PARAMS_FILENAME}. "
                "Restore one from a backup, or train again with initial_policy."
            )
        return serialization.load_safetensors(self.path / INITIAL_PARAMS_FILENAME)[1]

    def load_policy_metadata(self) -> CheckpointMetadata:
        """The stored policy's metadata, or that of step 0 if there is no policy."""
        stored = self._load_arrays(POLICY_FILENAME)
        return stored.metadata if stored else CheckpointMetadata()

    def load_front(self) -> Front | None:
        """The front of the stored policy; None until that policy has been evaluated."""
        with translate_read_errors(self.path / FRONT_FILENAME):
            stored = self._load_front_file()
            return Front.from_json(stored["front"]) if stored else None

    def load_diagnosis(self) -> Diagnosis | None:
        """None unless the stored front comes from the evaluation that ends a run."""
        with translate_read_errors(self.path / FRONT_FILENAME):
            if not (fields := self._load_front_file().get("diagnosis")):
                return None
            diagnosis = Diagnosis.from_json(fields)
        return copy.replace(diagnosis, next_command=self.format_next_command(diagnosis))

    def get_episode_log_file(self) -> EpisodeLogFile:
        settings = self.load_settings()
        specs = get_stored_specs(settings["spaces"])
        layout = EpisodeLayout(specs, settings["has_regret"], settings["has_totals"])
        return EpisodeLogFile(self.path / EPISODES_FILENAME, layout)

    def load_episodes(self) -> EpisodeLog:
        return self.get_episode_log_file().read(self.load_policy_metadata().episode_log)

    def get_metrics_log_file(self) -> MetricsLogFile:
        return MetricsLogFile(self.path / METRICS_FILENAME)

    def load_metrics(self) -> MetricColumns:
        return self.get_metrics_log_file().read(self.load_policy_metadata().metrics_log)

    def save_settings(self, settings: RunSettings) -> None:
        serialization.save_json(self.path / SETTINGS_FILENAME, settings)

    def save_checkpoint(
        self, metadata: CheckpointMetadata, data: dict[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> None:
        self._save_arrays(CHECKPOINT_FILENAME, metadata, data, arrays)

    def save_policy(
        self, metadata: CheckpointMetadata, data: dict[str, Any], arrays: Arrays
    ) -> None:
        """Replace the policy, after deleting the files derived from the previous one."""
        self._remove_files(*_FRONT_VIEW_FILENAMES, FRONT_FILENAME)
        self._save_arrays(POLICY_FILENAME, metadata, data, arrays)

    def save_front(self, front: Front, diagnosis: Diagnosis | None = None) -> None:
        """Save the front of the currently stored policy, after deleting any other front's views."""
        self._remove_files(*_FRONT_VIEW_FILENAMES)
        serialization.save_json(
            self.path / FRONT_FILENAME,
            {
                "metadata": msgspec.to_builtins(self.load_policy_metadata()),
                "front": front.to_json(),
                "diagnosis": diagnosis and diagnosis.to_json(),
            },
        )
        columns = front.to_columns()
        rows = [
            [float(f"{value:.7g}") if isinstance(value, float) else int(value) for value in row]
            for row in zip(*(column.tolist() for column in columns.values()), strict=True)
        ]
        write_csv(self.path / FRONT_TABLE_FILENAME, list(columns), rows)

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Hold the exclusive write lock. The OS releases it if the process dies."""
        with translate_write_errors(self.path):
            try:
                lock = acquire_lock(self.path / _LOCK_FILENAME)
            except filelock.Timeout as error:
                # A soft lock outlives a process that was killed on another machine.
                is_soft = error.lock_file.endswith(_SOFT_LOCK_FILENAME)
                remedy = f" If no process is using it, delete {error.lock_file}." if is_soft else ""
                raise RunDirectoryLockedError(
                    f"{self.path} is in use by another process. "
                    f"Wait for it to end and then resume, or choose another directory.{remedy}"
                ) from None
        try:
            remove_temporary_files(self.path)
            yield
        finally:
            lock.release()

    @contextmanager
    def create_run(
        self,
        settings: RunSettings,
        schedule_arrays: Arrays | None = None,
        initial_params: Arrays | None = None,
    ) -> Iterator[None]:
        """Start a run in a new or empty directory, and hold its lock."""
        self.require_unused()
        with translate_write_errors(self.path):
            is_new_directory = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
        try:
            with self.lock_for_writing():
                self._require_empty()
                self.save_settings(settings)
                files = {
                    SCHEDULE_FILENAME: schedule_arrays,
                    INITIAL_PARAMS_FILENAME: initial_params,
                }
                try:
                    for name, arrays in files.items():
                        if arrays:
                            serialization.save_safetensors(self.path / name, {}, arrays)
                except BaseException:
                    self.discard_run()
                    raise
                yield
        finally:
            if is_new_directory:
                with suppress(OSError):  # Fails unless the run was discarded.
                    self.path.rmdir()

    def require_unused(self) -> None:
        if self.contains_run:
            # Taking the lock distinguishes an active run from a stopped one.
            with self.lock_for_writing():
                self._require_empty()
        self._require_empty()

    def discard_run(self) -> None:
        """Undo `create_run`, for a run that failed before its first step."""
        for name in (
            EPISODES_FILENAME,
            METRICS_FILENAME,
            SCHEDULE_FILENAME,
            INITIAL_PARAMS_FILENAME,
            SETTINGS_FILENAME,
            _LOCK_FILENAME,
        ):
            with suppress(OSError):
                (self.path / name).unlink()

    def _require_empty(self) -> None:
        if self.contains_run:
            raise SteelyardError(
                f"{self.path} already contains a run. Choose another directory, "
                f"or continue it with: {self.format_command('resume')}"
            )
        with translate_write_errors(self.path):
            names = [entry.name for entry in self.path.iterdir()] if self.path.exists() else []
        for name in sorted(names):
            if name not in (_LOCK_FILENAME, _SOFT_LOCK_FILENAME) and not name.startswith(
                TEMPORARY_PREFIX
            ):
                raise SteelyardError(
                    f"{self.path} contains other files, such as {name!r}. "
                    "Choose another directory, new or empty."
                )

    def _remove_files(self, *names: str) -> None:
        for name in names:
            with translate_write_errors(self.path / name):
                remove_file(self.path / name)

    def _load_front_file(self) -> dict[str, Any]:
        """Empty if the file is absent, or describes another policy than the stored one."""
        if not (path := self.path / FRONT_FILENAME).exists():
            return {}
        stored = serialization.load_json(path)
        metadata = msgspec.convert(stored["metadata"], CheckpointMetadata)
        return stored if metadata == self.load_policy_metadata() else {}

    def _save_arrays(
        self,
        name: str,
        metadata: CheckpointMetadata,
        data: dict[str, Any],
        arrays: Mapping[str, np.ndarray],
    ) -> None:
        content = {"metadata": msgspec.to_builtins(metadata), "data": data}
        serialization.save_safetensors(self.path / name, content, arrays)

    def _load_arrays(self, name: str) -> StoredArrays | None:
        path = self.path / name
        if not path.exists():
            return None
        stored, arrays = serialization.load_safetensors(path)
        with translate_read_errors(path):
            return StoredArrays(
                msgspec.convert(stored["metadata"], CheckpointMetadata), stored["data"], arrays
            )


def _format_code_reference(label: str) -> str:
    return label if ":" in label else "FILE.py:FUNCTION"
