"""Parses a schedule spec: the value of `weights=` or `--weights`."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.preferences.schedules import (
    FunctionSchedule,
    PiecewiseConstantSchedule,
    RandomSchedule,
    RegularSchedule,
    Schedule,
    SparseSchedule,
)
from steelyard.preferences.weights import parse_weights
from steelyard.preferences.weights_csv import read_weights_csv

_SYNTAX = "random, sparse[:STEPS], regular[:EPISODES], 1,2,3, cost=1,wear=2 or a CSV file's path"


def make_schedule(spec: Any, objectives: tuple[str, ...], seed: int) -> Schedule:
    """`spec` is a schedule, None, a string, a path, a function of the step or fixed weights."""
    if isinstance(spec, Schedule):
        return spec
    if spec is None or isinstance(spec, str):
        return _parse_schedule_text("random" if spec is None else spec.strip(), objectives, seed)
    if isinstance(spec, os.PathLike):
        return PiecewiseConstantSchedule(*read_weights_csv(Path(spec), objectives))
    if callable(spec):
        return FunctionSchedule(spec, objectives)
    return _make_fixed_schedule(spec, objectives)


def make_spec_absolute(spec: Any) -> Any:
    """Returns the absolute path if `spec` names an existing file, and otherwise `spec`."""
    if isinstance(spec, str):
        path = spec.strip()
        if path == "random" or path.partition(":")[0] in ("sparse", "regular", "fixed"):
            return spec
    elif isinstance(spec, os.PathLike):
        path = os.fspath(spec)
    else:
        return spec
    return Path(path).absolute() if os.path.isfile(path) else spec  # noqa: PTH113


def parse_weights_text(text: str) -> list[str] | dict[str, str]:
    """Splits "1,2,3" or "cost=1,wear=2" for `parse_weights`. Names may contain "," and "="."""
    if "=" not in text:
        return text.strip("[]() ").split(",")
    pattern = r"\s*(.+?)\s*=\s*([^=,]*)(?:,|$)"
    pairs = re.findall(pattern, text)
    if re.sub(pattern, "", text).strip() or len(dict(pairs)) < len(pairs):
        raise SteelyardError(
            f"Cannot parse the weights {text!r}. Name each objective once, as in cost=1,wear=0.5."
        )
    return dict(pairs)


def make_periodic_schedule(kind: str, period: str, objective_count: int, seed: int) -> Schedule:
    """`kind` is "sparse" or "regular". An empty `period` selects the default."""
    schedule_class = SparseSchedule if kind == "sparse" else RegularSchedule
    if not period:
        return schedule_class(objective_count, seed)
    if not re.fullmatch(r"[1-9](_?\d){0,15}", period):
        raise SteelyardError(
            f"Cannot use the schedule '{kind}:{period}'. The period must be a positive integer "
            f"number of {schedule_class.index_unit}s, as in {kind}:{schedule_class.period}."
        )
    return schedule_class(objective_count, seed, int(period))


def _parse_schedule_text(text: str, objectives: tuple[str, ...], seed: int) -> Schedule:
    kind, _, argument = text.partition(":")
    if text == "random":
        return RandomSchedule(len(objectives), seed)
    if kind in ("sparse", "regular"):
        return make_periodic_schedule(kind, argument, len(objectives), seed)
    if kind == "fixed":
        return _make_fixed_schedule(parse_weights_text(argument), objectives)
    # Unlike Path.is_file, os.path.isfile returns False for text too long to be a path.
    if text.lower().endswith((".csv", ".tsv", ".txt")) or os.path.isfile(text):  # noqa: PTH113
        return PiecewiseConstantSchedule(*read_weights_csv(Path(text), objectives))
    if "=" in text or re.match(r"[\[(]?[-+.]?\.?\d", text):
        return _make_fixed_schedule(parse_weights_text(text), objectives)
    error = make_unknown_name_error(
        "weight schedule", kind, ["random", "sparse", "regular", "fixed"]
    )
    raise SteelyardError(f"{error} Weights may be {_SYNTAX}.")


def _make_fixed_schedule(weights: Any, objectives: tuple[str, ...]) -> PiecewiseConstantSchedule:
    return PiecewiseConstantSchedule(
        np.zeros(1, np.int64), parse_weights(weights, objectives)[None]
    )
