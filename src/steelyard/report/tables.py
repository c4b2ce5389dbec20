"""The tables of indicators and settings, with one column for each run."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from steelyard.report.content import RunContent

MAX_SETTING_LENGTH = 200

INDICATOR_LABELS = {
    "delivered_utility": "Delivered utility: the weighted return obtained, averaged over weights",
    "expected_utility": "Expected utility: the same, had the best point found been used each time",
    "reference_utility": "Utility of the reference",
    "share": "Delivered utility as a fraction of the reference's",
    "maximum_utility_loss": "Maximum utility loss against the reference",
    "igd": "Inverted generational distance from the reference",
    "hypervolume": "Hypervolume",
    "hypervolume_reference_point": "Hypervolume's reference point",
    "points": "Weights evaluated",
    "evaluation_steps": "Evaluation steps",
}


def build_table(
    runs: Sequence[RunContent], format_column: Callable[[RunContent], dict[str, str]]
) -> dict[str, list[str]]:
    columns = list(map(format_column, runs))
    names = dict.fromkeys(name for column in columns for name in column)
    return {name: [column.get(name, "–") for column in columns] for name in names}


def format_indicators(run: RunContent) -> dict[str, str]:
    summary = run.front.summary() if run.front else {}
    keys = [key for key in INDICATOR_LABELS if summary.get(key) is not None]
    return {INDICATOR_LABELS[key]: _format_indicator(summary[key]) for key in keys}


def format_settings(run: RunContent) -> dict[str, str]:
    settings = run.settings
    values: dict[str, Any] = {
        "environment": settings["env"],
        "agent": settings["agent"],
        "steps": f"{run.steps:,} of {settings['steps']:,}",
        "training episodes": f"{run.episode_count:,}",
        "discount γ": settings["gamma"],
        "seed": settings["seed"],
        "parallel environments": settings["num_envs"],
        "weights in training": settings["schedule"],
        **settings["options"],
        **{f"{name} version": version for name, version in settings["versions"].items()},
    }
    texts = {name: _format_setting(value) for name, value in values.items()}
    return {"directory": str(run.directory.path)} | texts


def _format_indicator(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_indicator, value))
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def _format_setting(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_SETTING_LENGTH else text[:MAX_SETTING_LENGTH] + "…"
