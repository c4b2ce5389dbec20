"""The policy snapshots of a run directory: one file of arrays for each step."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from steelyard.storage import serialization
from steelyard.storage.atomic import remove_temporary_files
from steelyard.storage.errors import translate_write_errors
from steelyard.storage.filesystem import remove_file

SNAPSHOTS_DIRECTORY_NAME = "snapshots"
_FILENAME_PATTERN = re.compile(r"step-([1-9][0-9]*)\.safetensors")


class SnapshotFiles:
    """The caller holds the run directory's write lock."""

    def __init__(self, run_path: Path) -> None:
        self._directory = run_path / SNAPSHOTS_DIRECTORY_NAME
        remove_temporary_files(self._directory)

    def get_path(self, step: int) -> Path:
        return self._directory / f"step-{step}.safetensors"

    def list_steps(self) -> list[int]:
        matches = (_FILENAME_PATTERN.fullmatch(path.name) for path in self._directory.glob("*"))
        return sorted(int(match[1]) for match in matches if match)

    def load(self, step: int) -> dict[str, np.ndarray]:
        return serialization.load_safetensors(self.get_path(step))[1]

    def save(self, step: int, arrays: Mapping[str, np.ndarray]) -> None:
        with translate_write_errors(self._directory):
            self._directory.mkdir(exist_ok=True)
        serialization.save_safetensors(self.get_path(step), {}, arrays)

    def delete(self, step: int) -> None:
        with translate_write_errors(self.get_path(step)):
            remove_file(self.get_path(step))
        with suppress(OSError):  # Fails unless the directory is empty.
            self._directory.rmdir()

    def delete_all(self) -> None:
        for step in self.list_steps():
            self.delete(step)
