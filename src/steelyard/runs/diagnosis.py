"""Diagnose a run from its baselines and its validation curve."""

from collections.abc import Iterable, Sequence

import numpy as np

from steelyard.evaluation.validation_result import PairedGain, ValidationResult
from steelyard.pareto.baseline import Baseline
from steelyard.pareto.diagnosis import Diagnosis, Verdict
from steelyard.pareto.front import Front

MAX_CONVERGED_GAIN = 0.1
"""Of the lead over the baselines. The 95% interval must also be within twice this fraction."""
MIN_CONVERGENCE_PAIRS = 8
MIN_CONVERGENCE_STEPS = 20_000
"""A shorter run can be flat merely because it has explored so little."""
MIN_REFERENCE_FRACTION = 0.9
MAX_MIDDLE_FRACTION = 0.65
"""The learning rate decays, so any run is flat after a later snapshot than this."""
_LABELS_BY_KIND = {"constant": "the best constant action", "random": "random play"}


def diagnose_run(
    front: Front,
    validation: ValidationResult,
    trained_steps: int,
    planned_steps: int,
    missing_baselines: Sequence[str] = (),
) -> Diagnosis:
    """Without `next_command`. A run is "improving" unless there is evidence of the contrary."""
    baselines = list(front.baselines.values())
    lead = compute_lead(front, validation.prices)
    verdict: Verdict
    if unbeaten := [baseline for baseline in baselines if _is_unbeaten(baseline)]:
        verdict, step_factor = "no_better_than_baseline", 4
        strongest = min(unbeaten, key=lambda baseline: baseline.utility_gain)
        statement = f"The policy is no better than {_list_baselines(unbeaten, 'or')}."
        evidence = [statement, strongest.conclusion]
    else:
        is_converged, statement = _judge_convergence(front, validation, lead, trained_steps)
        verdict, step_factor = ("converged", 0) if is_converged else ("improving", 2)
        evidence = [statement]
        if beaten := [baseline for baseline in baselines if baseline.is_outperformed]:
            evidence.append(f"It is better than {_list_baselines(beaten)}.")
    if untested := [baseline for baseline in baselines if baseline.is_outperformed is None]:
        evidence.append(f"Too few episodes ran to compare it with {_list_baselines(untested)}.")
    if missing_baselines:
        evidence.append(
            f"It was not compared with {_join_words(map(repr, missing_baselines))}: a run "
            "directory stores no code, so baselines must be passed again."
        )
    if gain := validation.late_gain:
        evidence.append(
            f"From step {gain.snapshot_step:,} to {trained_steps:,}, validation utility changed "
            f"by {_format_gain(gain, None if unbeaten else lead)}."
        )
    if gain := validation.selection_gain:
        evidence.append(
            f"The returned policy is that of step {gain.snapshot_step:,}. On new episodes it "
            f"gained {_format_gain(gain)} over the last one."
        )
    return Diagnosis(
        verdict=verdict,
        evidence=tuple(evidence),
        curve=validation.curve,
        suggested_steps=max(step_factor * trained_steps, planned_steps) if step_factor else None,
    )


def compute_lead(front: Front, prices: np.ndarray) -> float | None:
    """The front's utility minus the best baseline's, averaged over `prices`; None unless positive.

    It is computed from paired differences, in the unit of the validation curve.
    """
    leads = [
        (prices @ (baseline.differences * front.signs).T).max(axis=1)
        for baseline in front.baselines.values()
        if prices.size and len(baseline.rows)
    ]
    lead = float(np.min(leads, axis=0).mean()) if leads else 0
    return lead if lead > 0 else None


def format_python_call(diagnosis: Diagnosis) -> str:
    """The next command for a run without a directory, which cannot be resumed."""
    if diagnosis.suggested_steps:
        return f"steelyard.train(env, steps={diagnosis.suggested_steps:_})"
    return "run.front.pick()"


def _is_unbeaten(baseline: Baseline) -> bool:
    """Where too few episodes ran for a test, the mean decides."""
    if baseline.is_outperformed is None:
        return baseline.utility_gain < 0
    return not baseline.is_outperformed


def _judge_convergence(
    front: Front, validation: ValidationResult, lead: float | None, trained_steps: int
) -> tuple[bool, str]:
    """Whether the run has converged, and the sentence that says so."""
    gain, tolerance = validation.late_gain, MAX_CONVERGED_GAIN * (lead or 0)
    decline = validation.selection_gain
    if gain is None:
        reason = validation.skip_reason
    elif gain.low > 0 and gain.mean > tolerance:
        return False, "The policy was still improving in the second half of training."
    elif (gain.high < 0 and gain.mean < -tolerance) or (decline and decline.mean > tolerance):
        return False, "Training has not converged: the last policy is worse than an earlier one."
    elif front.share is not None and front.share < MIN_REFERENCE_FRACTION:
        return False, "Training has not converged: the policy is well below the reference front."
    elif trained_steps < MIN_CONVERGENCE_STEPS:
        reason = f"a flat curve shows little in fewer than {MIN_CONVERGENCE_STEPS:,} steps"
    elif gain.snapshot_step > MAX_MIDDLE_FRACTION * trained_steps:
        reason = "the run has no snapshot near half of its steps"
    elif lead is None or not all(item.is_outperformed for item in front.baselines.values()):
        reason = "its lead over the baselines is not established"
    elif (
        gain.pair_count < MIN_CONVERGENCE_PAIRS
        or abs(gain.mean) > tolerance
        or max(gain.high, -gain.low) > 2 * tolerance
    ):
        reason = "validation is too noisy to rule out a gain"
    else:
        return True, "The policy has converged: the second half of training changed it little."
    return False, f"It is unknown whether the policy has converged, because {reason}."


def _format_gain(gain: PairedGain, lead: float | None = None) -> str:
    values = np.array([gain.mean, gain.low, gain.high]) / (lead or 1)
    mean, low, high = (format(value, "+z.0%" if lead else "+z.3f") for value in values)
    unit = " of the lead over the baselines" if lead else ""
    return f"{mean}{unit} (95% interval {low} to {high}, {gain.pair_count} paired episodes)"


def _list_baselines(baselines: list[Baseline], conjunction: str = "and") -> str:
    # The constants share one verdict, which is on the best constant action for each weight.
    labels = (_LABELS_BY_KIND.get(baseline.kind, repr(baseline.name)) for baseline in baselines)
    return _join_words(dict.fromkeys(labels), conjunction)


def _join_words(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last
