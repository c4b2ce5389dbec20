"""Converts the records of a format-1 jobs.json, which stored `env` and `weights` in clear text."""

import hashlib
import json
from typing import Any

DIGESTS_KEY = "format 1 digests"
"""Marks a converted record. Maps each of `REDACTED_KEYS` to its `compute_digest`."""
REDACTED_KEYS = ("env", "weights")

_MEASURE_NAMES = {
    "utilities": "measure_indicators",
    "regrets": "measure_regret",
    "regrets_and_replay": "measure_regret_and_replay",
    "_own_returns": "_measure_returns",
    "_own_path": "_measure_trajectory",
    "_every_weight": "_measure_all_weights",
}
# A record encodes floats by their repr.
_PAPER_PRESET_MARKERS = {"update_rule": "paper", "holding": "0.0", "rehearsal": "0.0"}
_PAPER_PRESET_NEW_OPTIONS = {
    "early_update_boost": "0.0",
    "adaptive_loss": False,
    "exploration_schedule": "linear",
    "per_episode_epsilon": False,
    "cycle_removal": "0.0",
    "explore_then_commit": False,
}
"""The options of `QConfig.paper` that format 1 derived from `_PAPER_PRESET_MARKERS`."""


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """Replaces the clear text of a format-1 record with digests; returns others unchanged."""
    if "version" not in record:
        return record
    record = dict(record)
    record.pop("default_gamma", None)  # A derived attribute of online RC-ADP, not a setting.
    if _PAPER_PRESET_MARKERS.items() <= record.items():
        record |= _PAPER_PRESET_NEW_OPTIONS
    record["measure"] = migrate_measure_name(record.get("measure"))
    record["versions"] = {"steelyard": record.pop("version")}
    record[DIGESTS_KEY] = {
        key: compute_digest(record.pop(key, None), record.pop(f"{key} file", None))
        for key in REDACTED_KEYS
    }
    return record


def migrate_measure_name(name: str | None) -> str | None:
    """The current `__name__` of a built-in measure function; other names are unchanged."""
    return name and _MEASURE_NAMES.get(name, name)


def compute_digest(description: Any, file_checksum: str | None) -> str:
    """The SHA-256 of a value's format-1 description and the CRC-32 of the file that it names."""
    text = json.dumps([description, file_checksum], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
