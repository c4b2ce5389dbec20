"""Records the settings of each run in a sweep, so that no run is reused for other settings.

The user's values may be credentials, so only their digests are stored or shown.
"""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from steelyard import __version__
from steelyard.agents import registry
from steelyard.envs.fingerprint.digest import Fingerprint, compute_fingerprint
from steelyard.envs.fingerprint.origins import find_distribution
from steelyard.envs.fingerprint.traversal import EnvReference
from steelyard.envs.loading import BUNDLED_PACKAGES
from steelyard.errors import SteelyardError
from steelyard.experiments.jobs.job import Job
from steelyard.experiments.jobs.migrated_records import find_migrated_record_change
from steelyard.storage import serialization
from steelyard.storage.errors import translate_read_errors
from steelyard.storage.migrations import jobs_manifest
from steelyard.storage.run_directory import RunDirectory

MANIFEST_FILENAME = "jobs.json"
_PLAIN_FIELDS = ("seed", "steps", "gamma", "copies", "evaluate", "curve_points")
_SOURCE_KEYS = ("env", "env file", "weights", "weights file", "measure code")
"""A migrated record describes these values in its own way."""
_DIGEST_KEYS = (*_SOURCE_KEYS, "objectives", "env_kwargs", "baselines")


def update_manifest(jobs: Sequence[Job], output_directory: Path) -> list[str]:
    """Records the jobs' settings. Raises if a job's directory contains a run with other settings.

    Returns a description of each package version that differs from the one an existing run used.
    """
    path = output_directory / MANIFEST_FILENAME
    records = _load_records(path)
    claimed_keys: set[str] = set()
    fingerprints: dict[int, Fingerprint] = {}
    version_changes: set[str] = set()
    for job in jobs:
        directory, settings = job.get_directory(output_directory), describe_job(job, fingerprints)
        key = directory.relative_to(output_directory).as_posix()
        # Some file systems are case-insensitive.
        if key.casefold() in claimed_keys:
            raise SteelyardError(f"Two runs are both named {job.name!r}. Give each its own name.")
        claimed_keys.add(key.casefold())
        if RunDirectory(directory).contains_run:
            if change := _find_change(records.get(key), settings, job):
                raise SteelyardError(
                    f"{directory} contains a run with other settings ({change}). "
                    "Choose another directory, or delete the runs that should be repeated. "
                    "`load` and `report` still open the existing runs."
                )
            version_changes.update(_describe_version_changes(records[key], settings).values())
            settings["versions"] |= records[key]["versions"]
        records[key] = settings
    serialization.save_json(path, records)
    return sorted(version_changes)


def describe_job(job: Job, fingerprints: dict[int, Fingerprint] | None = None) -> dict[str, Any]:
    """The settings that determine a job's results, as JSON. `fingerprints` is a cache by `id`."""
    fingerprints = {} if fingerprints is None else fingerprints
    config = job.get_agent_config()
    settings = {name: getattr(job, name) for name in _PLAIN_FIELDS}
    settings |= {"agent": config and config.name, "measure": getattr(job.measure, "__name__", None)}
    if config:
        settings |= registry.config_to_json(config)["options"]
    versions: dict[str, str] = {}
    paths = job.find_input_files()
    values = {"env": job.env, "weights": job.weights, "measure code": job.measure}
    values |= {key: getattr(job, key) or None for key in ("objectives", "env_kwargs", "baselines")}
    for key, value in values.items():
        if key == "weights" and key in paths:
            settings["weights file"] = hashlib.sha256(paths[key].read_bytes()).hexdigest()
        elif value is not None:
            if id(value) not in fingerprints:
                fingerprints[id(value)] = compute_fingerprint(_make_fingerprint_root(key, value))
            settings[f"{key} file" if key in paths else key] = fingerprints[id(value)].digest
            versions |= fingerprints[id(value)].versions
    encoded = {key: _encode_setting(value) for key, value in settings.items()}
    return encoded | {"versions": versions | {"steelyard": __version__}}


def _make_fingerprint_root(key: str, value: Any) -> Any:
    if key == "baselines":  # A reference covers the code in its file.
        return [
            (name, EnvReference(item) if isinstance(item, str) else item)
            for name, item in sorted(value.items())
        ]
    if key == "env_kwargs" and isinstance(value, Mapping):
        return [dict(sorted(value.items(), key=lambda item: str(item[0])))]
    # A bare string would be looked up as an environment.
    return value if key == "env" else [value]


def _encode_setting(value: Any) -> Any:
    value = msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
    if isinstance(value, list | tuple):
        return [_encode_setting(item) for item in value]
    return repr(value) if isinstance(value, float) else value


def _load_records(path: Path) -> dict[str, dict[str, Any]]:
    """Also rewrites a format-1 file, to remove its clear text even if the sweep is rejected."""
    stored = serialization.load_json(path) if path.exists() else {}
    with translate_read_errors(path):
        records = {
            key: jobs_manifest.migrate_record(dict(record)) for key, record in stored.items()
        }
    if records != stored:
        serialization.save_json(path, records)
    return records


def _find_change(record: dict[str, Any] | None, settings: dict[str, Any], job: Job) -> str | None:
    if record is None:
        return "it is not in this sweep's manifest"
    ignored_keys = {"versions"}
    if jobs_manifest.DIGESTS_KEY in record:
        if change := find_migrated_record_change(record, job):
            return change
        ignored_keys.update(["measure", *_SOURCE_KEYS])
    # An agent option that is newer than the record had its default value.
    fields = dataclasses.fields(config) if (config := job.get_agent_config()) else ()
    defaults = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
    for key in (*settings, *_DIGEST_KEYS):
        old, new = record.get(key, _encode_setting(defaults.get(key))), settings.get(key)
        if key not in ignored_keys and old != new:
            if key in _DIGEST_KEYS:
                old, new = (f"<digest {digest[:8]}>" if digest else None for digest in (old, new))
            return f"{key} was {old!s:.100} and is now {new!s:.100}"
    version_changes = _describe_version_changes(record, settings)
    return next((text for name, text in version_changes.items() if _is_env_package(name)), None)


def _describe_version_changes(
    record: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, str]:
    return {
        package: f"{package} was version {old} and is now {new}"
        for package, old in record["versions"].items()
        if (new := settings["versions"].get(package, old)) != old
    }


def _is_env_package(package: str) -> bool:
    """True for a third-party package built on Gymnasium, whose new version is a new simulator.

    The built-in packages change an environment's id whenever they change its behavior.
    """
    distribution = None if f"{package}." in BUNDLED_PACKAGES else find_distribution(package)
    requirements = (distribution.requires if distribution else None) or ()
    return any(re.match(r"(?i)(mo[-_])?gymnasium\b(?!.*extra *==)", r) for r in requirements)
