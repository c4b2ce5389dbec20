"""JSON and safetensors files with a format version and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from steelyard.errors import SteelyardError
from steelyard.storage import sparse
from steelyard.storage.atomic import replace_atomically, write_atomically
from steelyard.storage.errors import DamagedFileError, translate_read_errors
from steelyard.storage.memory import get_available_memory
from steelyard.storage.migrations import format_1

FORMAT_VERSION = 2
_MAX_JSON_BYTES = 2**28
_MIN_READ_LIMIT = 2**26
"""Bytes that may be read however little memory is reported as available."""


def save_json(path: Path, data: Mapping[str, Any]) -> None:
    """Write `data` as indented JSON, in an envelope with the format version and checksum."""
    envelope = {
        "steelyard_format": FORMAT_VERSION,
        "checksum": _compute_checksum(json.dumps(data), {}),
        "data": data,
    }
    content = json.dumps(envelope, indent=1).encode()
    if len(content) > _MAX_JSON_BYTES:
        raise SteelyardError(
            f"Cannot write {path}: its {len(content):,} bytes exceed the {_MAX_JSON_BYTES:,} "
            "that can be read back. If a large Box has different bounds for each component, give "
            "them all the same bounds."
        )
    write_atomically(path, content)


def load_json(path: Path) -> dict[str, Any]:
    with translate_read_errors(path):
        check_file_size(path, _MAX_JSON_BYTES)
        envelope = json.loads(path.read_bytes())
        version = envelope["steelyard_format"]
        _check_format_version(path, version)
        _verify_checksum(envelope["checksum"], json.dumps(envelope["data"]), {})
        data = dict(envelope["data"])
        return format_1.migrate_json(data) if version == 1 else data


def save_safetensors(path: str | Path, data: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write `data` as JSON metadata and `arrays` as tensors, omitting long runs of zeros.

    Contiguous arrays are not copied.
    """
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    tensors, sparse_index = sparse.encode_arrays(contiguous)
    text, index_text = json.dumps(data), json.dumps(sparse_index)
    metadata = {
        "steelyard_format": str(FORMAT_VERSION),
        "checksum": _compute_checksum(text + index_text, tensors),
        "data": text,
        "sparse_arrays": index_text,
    }
    with replace_atomically(Path(path)) as temporary_path:
        save_file(tensors, temporary_path, metadata)


def load_safetensors(path: str | Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    path = Path(path)
    with translate_read_errors(path):
        check_file_size(path, max_bytes := get_read_limit())
        # Closed before any further work, because Windows cannot replace an open file.
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            version = int(metadata["steelyard_format"])
            _check_format_version(path, version)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # The checksum covers the sparse index, which format 1 does not have.
        index_text = metadata.get("sparse_arrays", "")
        _verify_checksum(metadata["checksum"], metadata["data"] + index_text, arrays)
        sparse_index = msgspec.json.decode(index_text or "{}", type=dict[str, sparse.SparseLayout])
        _check_size(path, sparse.count_decoded_bytes(arrays, sparse_index), max_bytes)
        sparse.decode_in_place(arrays, sparse_index)
        data = dict(json.loads(metadata["data"]))
        return format_1.migrate_safetensors(data, arrays) if version == 1 else (data, arrays)


def get_read_limit() -> int:
    """The maximum number of bytes that reading one file may allocate."""
    return max(get_available_memory(), _MIN_READ_LIMIT)


def check_file_size(path: Path, max_bytes: int) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError("it is not a regular file")
    _check_size(path, size, max_bytes)


def _check_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise DamagedFileError(
            f"{path} holds {size / 1e9:,.1f} GB, and at most {max_bytes / 1e9:,.1f} GB can be read "
            "here. It is damaged, or needs a machine with more memory."
        )


def _check_format_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise DamagedFileError(
            f"{path} has format {version}, and this Steelyard reads up to format {FORMAT_VERSION}. "
            f"Upgrade to a version that reads format {version}."
        )


def _verify_checksum(expected: str, text: str, arrays: Mapping[str, np.ndarray]) -> None:
    if expected != _compute_checksum(text, arrays):
        raise ValueError("its checksum does not match")


def _compute_checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
