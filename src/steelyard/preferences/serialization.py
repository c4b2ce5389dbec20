"""Restores a schedule from its `to_json` and `to_arrays` output."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.preferences.parsing import make_periodic_schedule
from steelyard.preferences.schedules import PiecewiseConstantSchedule, RandomSchedule, Schedule


def schedule_from_json(
    data: dict[str, Any],
    objectives: tuple[str, ...],
    seed: int,
    load_arrays: Callable[[], Mapping[str, np.ndarray]] = dict,
) -> Schedule:
    """`load_arrays` returns the output of `to_arrays`. It is called only if `data` is a digest."""
    try:
        match data["kind"]:
            case "random":
                return RandomSchedule(len(objectives), seed)
            case "sparse" | "regular" as kind:
                return make_periodic_schedule(kind, str(data["period"]), len(objectives), seed)
            case "piecewise_constant" if "sha256" in data:
                schedule = _restore_piecewise_constant(load_arrays(), len(objectives))
                if schedule.to_json() != data:
                    raise ValueError("its rows do not match the digest in the run's settings")
                return schedule
            case "fixed" | "piecewise_constant":
                return _restore_piecewise_constant(data, len(objectives))
            case "function":
                raise SteelyardError(
                    f"This run's weights came from the function {data['label']!r}, which cannot "
                    "be stored. Pass it again: steelyard.resume(path, weights=function)."
                )
        raise ValueError(f"unknown schedule kind {data['kind']!r}")
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise SteelyardError(f"The stored weight schedule is corrupt: {error!r:.200}.") from None


def _restore_piecewise_constant(
    data: Mapping[str, Any], objective_count: int
) -> PiecewiseConstantSchedule:
    steps, weights = np.asarray(data["steps"], np.int64), np.asarray(data["weights"], np.float32)
    # Normalizing again could change the last bit, and a resumed run would then diverge.
    if (
        weights.shape != (len(steps), objective_count)
        or steps[0] != 0
        or (np.diff(steps) <= 0).any()
        or (weights < 0).any()
        or not np.allclose(weights.sum(axis=1), 1, atol=1e-4)
    ):
        raise ValueError("expected normalized weights at strictly increasing steps from 0")
    return PiecewiseConstantSchedule(steps, weights)
