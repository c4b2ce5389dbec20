"""Atomic file replacement: a reader finds the old content or the new, even after a crash."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from steelyard.storage.errors import translate_write_errors
from steelyard.storage.filesystem import replace_file, sync_descriptor, sync_directory

TEMPORARY_PREFIX = ".steelyard-partial-"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is synced and renamed to `path` if the block succeeds."""
    # A directory, so that cleanup also covers temporary files that libraries create beside it.
    with (
        translate_write_errors(path),
        tempfile.TemporaryDirectory(
            prefix=TEMPORARY_PREFIX, dir=path.parent, ignore_cleanup_errors=True
        ) as temporary_directory,
    ):
        temporary_path = Path(temporary_directory, path.name)
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode
        yield temporary_path
        with suppress(OSError):  # FAT volumes and some network shares have no file modes.
            temporary_path.chmod(default_mode)
        with temporary_path.open("rb+") as file:
            sync_descriptor(file.fileno())
        replace_file(temporary_path, path)
        sync_directory(path.parent)


def remove_temporary_files(directory: Path) -> None:
    """Remove the temporary files of a writer that was killed."""
    for temporary_directory in directory.glob(f"{TEMPORARY_PREFIX}*"):
        shutil.rmtree(temporary_directory, ignore_errors=True)


def write_atomically(path: str | Path, content: bytes) -> None:
    with replace_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(content)
