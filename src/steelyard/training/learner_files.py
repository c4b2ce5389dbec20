"""Read `Learner` and policy files, and identify other paths that are passed by mistake."""

from pathlib import Path
from typing import Any

from steelyard.errors import SteelyardError
from steelyard.policy.policy import Policy
from steelyard.policy.serialization import ARRAY_PREFIX
from steelyard.storage import run_directory
from steelyard.storage.errors import (
    DamagedFileError,
    prefix_errors_with_path,
    translate_read_errors,
)
from steelyard.storage.run_directory import Arrays, RunDirectory
from steelyard.storage.serialization import load_safetensors

_RUN_OUTPUT_FILES = (
    run_directory.SETTINGS_FILENAME,
    run_directory.EPISODES_FILENAME,
    run_directory.METRICS_FILENAME,
    run_directory.FRONT_FILENAME,
    run_directory.FRONT_TABLE_FILENAME,
    run_directory.FRONT_FIGURE_FILENAME,
    run_directory.REPORT_FILENAME,
)
_LEARNER_HINT = "Learner.load opens only a file from Learner.save."


def load_policy(path: str | Path) -> Policy:
    """Load the policy from a run directory, from its policy file, or from a `Learner.save` file."""
    directory = RunDirectory(path)
    if directory.path.is_file():
        description, arrays = read_policy_file(directory.path)
        with translate_read_errors(directory.path):
            return Policy.from_stored(description["data"], arrays)
    stored, policy_path = directory.load_policy(), directory.path / run_directory.POLICY_FILENAME
    with translate_read_errors(policy_path), prefix_errors_with_path(policy_path):
        return Policy.from_stored(stored.data, stored.arrays)


def read_learner_file(path: str | Path) -> tuple[dict[str, Any], Arrays]:
    """Return the description and arrays that `Learner.save` wrote to `path`."""
    directory = RunDirectory(path)
    if directory.contains_run:
        raise SteelyardError(
            f"{path} is a run directory from steelyard.train. {_LEARNER_HINT} "
            f"{_format_run_hint(directory.path)}"
        )
    if directory.path.is_dir():
        raise SteelyardError(f"{path} is a directory. {_LEARNER_HINT} Pass that file's path.")
    description, arrays = read_policy_file(Path(path))
    if "learner" in description:
        return description, arrays
    if "metadata" in description:
        raise SteelyardError(
            f"{path} is the policy file of a run from steelyard.train. {_LEARNER_HINT} "
            f"Call steelyard.load({str(path)!r}) for the policy, or steelyard.resume on the "
            "run directory to train further."
        )
    raise SteelyardError(f"{path} is not a saved Learner. {_LEARNER_HINT}")


def read_policy_file(path: Path) -> tuple[dict[str, Any], Arrays]:
    """Return the description and arrays in `path`. The error for another file names its type."""
    try:
        description, arrays = load_safetensors(path)
    except DamagedFileError:
        # The name is checked only after a failure, because `Learner.save` accepts any file name.
        if path.name in _RUN_OUTPUT_FILES and path.is_file():
            raise _make_run_file_error(path, path.name) from None
        if path.suffix.lower() == ".onnx" and path.is_file():
            raise SteelyardError(
                f"{path} is an ONNX model, not a saved Learner or a policy file. Run it with "
                "onnxruntime, or open the run directory or Learner file that it was exported from."
            ) from None
        raise
    if "metadata" in description and not any(
        name.startswith(f"{ARRAY_PREFIX}/") for name in arrays
    ):
        raise _make_run_file_error(path, "checkpoint")
    return description, arrays


def _make_run_file_error(path: Path, file_type: str) -> SteelyardError:
    return SteelyardError(
        f"{path} is a run's {file_type}, not a saved Learner or a policy file. "
        f"{_format_run_hint(path.parent)}"
    )


def _format_run_hint(directory: Path) -> str:
    return (
        f"Call steelyard.load({str(directory)!r}) for the run's policy, or "
        f"steelyard.resume({str(directory)!r}, steps=...) to train further."
    )
