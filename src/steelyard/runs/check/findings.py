"""Probable mistakes in a task's definition that random play reveals."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from steelyard.objectives import Objective
from steelyard.runs.check.rollout import Rollout

_COST_WORDS = frozenset(
    "backlog bill carbon co2 consumption cost damage deficit degradation delay deviation "  # noqa: SIM905
    "discomfort downtime effort emission energy error expense failure fuel latency lateness loss "
    "penalty pollution risk shortage shortfall spend stockout tardiness unmet violation wait "
    "waiting waste wear".split()
)
_BENEFIT_WORDS = frozenset(
    "avoided bonus captured delivered efficiency generated harvested produced profit reduction "  # noqa: SIM905
    "remaining reward saved saving sold stored".split()
)
"""Words that reverse a cost word, as in "fuel_saved"."""
_MIN_EPISODES_FOR_CONSTANT_TOTAL = 5
_MAX_IMMEDIATE_LENGTH = 2
_MAX_IMMEDIATE_FRACTION = 0.05
"""An episode also ends at once if it lasts at most this fraction of the time limit."""


def list_findings(
    specs: Sequence[Objective], rollout: Rollout, time_limit: int | None
) -> Iterator[str]:
    for spec, values, totals in zip(
        specs, np.transpose(rollout.quantities), rollout.compute_totals().T, strict=True
    ):
        yield from filter(
            None, [_find_constant(spec, values, totals), _find_wrong_sign(spec, values)]
        )
    if finding := _find_immediate_termination(rollout, time_limit):
        yield finding


def _find_constant(spec: Objective, values: np.ndarray, totals: np.ndarray) -> str | None:
    # Relative to the terms, since each of them is rounded to float32.
    if len(totals) and np.ptp(totals) > 1e-6 * max(np.abs(totals).max(), np.abs(values).max()):
        return None  # A constant for each step varies with the episode's length.
    if values.min() == values.max():
        subject = f"it was {spec.format_value(values[0])} at every step"
    elif len(totals) >= _MIN_EPISODES_FOR_CONSTANT_TOTAL:
        subject = f"its total was {spec.format_value(totals[0])} in every episode"
    else:
        return None
    return (
        f"{spec.name!r} never varies: {subject}. Check that it depends on the actions; if only "
        "a rare event changes it, expect to need more steps."
    )


def _find_wrong_sign(spec: Objective, values: np.ndarray) -> str | None:
    if not (rewards := spec.sign * values).any() or rewards.min() < 0:
        return None
    if spec.direction == "minimize":
        return (
            f"{spec.name!r} may have the wrong sign: it is minimized but never positive, so "
            "training makes it more negative. If the environment already negates this cost, "
            "maximize it."
        )
    words = _split_words(f"{spec.name} {spec.info_key or ''}")
    if words & _COST_WORDS and not words & _BENEFIT_WORDS:
        return (
            f"{spec.name!r} may have the wrong sign: it is named like a cost and never negative, "
            "but is maximized. If less is better, give it direction='minimize' (minimize in "
            "--objective)."
        )
    return None


def _split_words(text: str) -> set[str]:
    """The lowercase words of snake_case or camelCase text, each also without a plural ending."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {form for word in words for form in (word, *_list_singular_forms(word))}


def _list_singular_forms(word: str) -> tuple[str, ...]:
    return word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)


def _find_immediate_termination(rollout: Rollout, time_limit: int | None) -> str | None:
    if 2 * rollout.termination_count <= len(rollout.lengths):
        return None
    median, full_length = np.median(rollout.lengths), time_limit or max(rollout.lengths)
    is_immediate = median <= max(_MAX_IMMEDIATE_LENGTH, _MAX_IMMEDIATE_FRACTION * full_length)
    if not is_immediate or (time_limit and 2 * median > time_limit):
        return None
    limit = f", against a time limit of {time_limit:,}" if time_limit else ""
    return (
        f"Random play ends episodes at once: the median length is {median:g}{limit}. Early "
        "training will see few later states, and a policy can avoid costs by terminating. If that "
        "is not intended, add a penalty for terminating, or let the episode continue."
    )
