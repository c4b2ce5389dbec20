"""Defaults of `OffPolicyConfig` that depend on the run. Dictionary keys are field names."""

import math
from typing import Any

from steelyard.specs import RunSpec

MIN_CAPACITY, MAX_CAPACITY = 100_000, 1_000_000
# Under external weights, the transient phase of a longer run grows only as √steps.
SPEEDUP_REFERENCE_STEPS = 30_000


def compute_schedule_speedup(run_spec: RunSpec) -> float:
    """The factor by which exploration and normalization end early, to limit cumulative regret."""
    if not run_spec.has_external_weights or run_spec.steps is None:
        return 1
    return max(math.sqrt(run_spec.steps / SPEEDUP_REFERENCE_STEPS), 1)


def compute_updates_per_step(run_spec: RunSpec, base_rate: float, decay_exponent: float) -> float:
    """`base_rate` for a run of 20,000 steps, and proportional to steps ** -decay_exponent."""
    steps = max(run_spec.steps or 1_000_000, 10_000)
    return round(base_rate * (steps / 20_000) ** -decay_exponent, 3)


def get_replay_defaults(
    run_spec: RunSpec, requested_capacity: int | None, recent_fraction: float | None
) -> dict[str, Any]:
    """`recent_fraction` is the fraction of the run to store under random weights; None for all."""
    if run_spec.steps is None or run_spec.has_external_weights or requested_capacity:
        recent_fraction = None
    steps = run_spec.steps or 200_000
    capacity = min(max(int(steps * (recent_fraction or 1.25)), MIN_CAPACITY), MAX_CAPACITY)
    capacity = requested_capacity or (MIN_CAPACITY if run_spec.has_image_observations else capacity)
    can_fill = run_spec.steps is None or steps > capacity
    return {
        "capacity": capacity,
        "diverse": can_fill and not recent_fraction,
        "warmup_steps": min(2_000, steps // 20) if run_spec.steps else 500,
    }
