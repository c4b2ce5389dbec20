"""Translate I/O and parsing exceptions into errors that name the file."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from safetensors import SafetensorError

from steelyard.errors import SteelyardError


class DamagedFileError(SteelyardError):
    """A stored file is missing, altered, or was not written by Steelyard."""


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Re-raise errors from reading or parsing `path` as `DamagedFileError`."""
    try:
        yield
    except OSError as error:
        raise DamagedFileError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        MemoryError,
        RecursionError,
        SafetensorError,
        TypeError,
        ValueError,
        csv.Error,
        msgspec.MsgspecError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error) or "too large"
        raise DamagedFileError(
            f"{path} is damaged, or was not written by Steelyard ({cause[:200]}). "
            "Restore it from a backup, or train again in another directory."
        ) from None


@contextmanager
def prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Re-raise a validation error about the contents of `path` with the path in its message."""
    try:
        yield
    except SteelyardError as error:
        raise DamagedFileError(f"Cannot use {path}. {error}") from None


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise SteelyardError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. "
            "Check the path, its permissions and the free space; earlier files are intact."
        ) from None
