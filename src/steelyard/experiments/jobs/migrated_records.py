"""Checks a job against a manifest record that was migrated from format 1.

The record has only digests of format 1's descriptions, so the job is described in the same way.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from steelyard.envs import loading
from steelyard.envs.fingerprint import origins
from steelyard.envs.fingerprint.digest import compute_fingerprint
from steelyard.experiments.jobs.job import Job
from steelyard.storage.migrations.jobs_manifest import (
    DIGESTS_KEY,
    REDACTED_KEYS,
    compute_digest,
    migrate_measure_name,
)


def find_migrated_record_change(record: dict[str, Any], job: Job) -> str | None:
    """Why `env`, `weights` or `measure` may have changed; None if the record rules that out."""
    for key in REDACTED_KEYS:
        path = job.find_input_files().get(key)
        checksum = _compute_checksum(path.read_bytes()) if path else None
        try:
            description = _describe_env(job) if key == "env" else _describe_data(job.weights)
        except TypeError:
            return f"an earlier Steelyard recorded too little to show that {key} is unchanged"
        if compute_digest(description, checksum) != record[DIGESTS_KEY].get(key):
            return f"{key} has changed"
    # The migration also renames a user's function that has a built-in one's former name.
    if migrate_measure_name(getattr(job.measure, "__name__", None)) != record["measure"]:
        return "measure has changed"
    return None


def _describe_env(job: Job) -> str:
    """Format 1 determined only a built-in id, or a file that imports none of the user's modules."""
    if "env" in job.find_input_files():
        if compute_fingerprint(job.env).source_file_count == 1:
            return job.env
    elif isinstance(job.env, str):
        spec = loading.find_registered_spec(job.env)
        if spec and loading.is_bundled(spec):
            return job.env
    raise TypeError


def _describe_data(value: Any) -> Any:
    """Format 1's description of `value`. Raises TypeError where that was incomplete."""
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _compute_checksum(value.tobytes()) if value.ndim else _describe_data(value.item())
    if isinstance(value, Mapping):
        return {str(key): _describe_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_describe_data(item) for item in value]
    text = repr(value)
    if not origins.is_installed_definition(type(value)) or "<" in text or "..." in text:
        raise TypeError
    return text


def _compute_checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"
