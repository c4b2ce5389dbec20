import dataclasses
import json

import numpy as np
import pytest

from steelyard.evaluation.validation_result import NO_SNAPSHOTS, PairedGain, ValidationResult
from steelyard.objectives import Objective
from steelyard.pareto.baseline import Baseline
from steelyard.pareto.diagnosis import Diagnosis, ValidationCurve
from steelyard.runs.diagnosis import compute_lead, diagnose_run, format_python_call
from tests.pareto.fakes import FRONT

PRICES = np.array([[1.0, 0], [0, 1]])
CURVE = ValidationCurve(
    steps=np.array([500, 1000]),
    utilities=np.array([0.25, 0.5]),
    intervals=np.array([[0.2, 0.3], [np.nan, np.nan]]),
    selected_step=1000,
)


def make_baseline(name, differences, is_outperformed=True):
    fields = dict.fromkeys(field.name for field in dataclasses.fields(Baseline))
    fields |= {"name": name, "kind": "user", "rows": np.arange(2), "conclusion": "It is close."}
    fields |= {"differences": np.array(differences), "is_outperformed": is_outperformed}
    return Baseline(**fields | {"utility_gain": 0})


def make_front(*baselines):
    """Its second objective is minimized."""
    specs = (Objective("yield"), Objective("cost", direction="minimize"))
    return dataclasses.replace(
        FRONT,
        reference=None,
        objectives=("yield", "cost"),
        objective_specs=specs,
        baselines={item.name: item for item in baselines},
    )


def diagnose(
    gain, is_outperformed=True, selection_gain=None, steps=100_000, reference=None, **options
):
    """The lead is 1."""
    front = make_front(make_baseline("<rule>", [[1, 0], [0, -1]], is_outperformed))
    front = dataclasses.replace(front, reference=reference)
    validation = ValidationResult(
        curve=CURVE, prices=PRICES, late_gain=PairedGain(*gain), selection_gain=selection_gain
    )
    return diagnose_run(front, validation, steps, steps, **options)


def test_the_lead_is_over_the_best_baseline_for_each_weight():
    first, second = make_baseline("a", [[1, 2], [0, -8]]), make_baseline("b", [[5, 0], [3, -2]])
    assert compute_lead(make_front(first, second), PRICES) == (1 + 2) / 2
    assert compute_lead(make_front(make_baseline("c", [[-1, 1], [-2, 2]])), PRICES) is None


@pytest.mark.parametrize(
    ("gain", "is_outperformed", "verdict", "phrase", "suggested_steps"),
    [
        ((0.05, 0.01, 0.09, 32, 50_000), True, "converged", "has converged", None),
        ((0.3, 0.2, 0.4, 32, 50_000), True, "improving", "still improving", 200_000),
        ((-0.3, -0.4, -0.2, 32, 50_000), True, "improving", "worse than an earlier", 200_000),
        ((0, -0.3, 0.3, 32, 50_000), True, "improving", "too noisy", 200_000),
        ((0, 0, 0, 4, 50_000), True, "improving", "too noisy", 200_000),
        ((0, 0, 0, 32, 90_000), True, "improving", "no snapshot near half", 200_000),
        ((0, 0, 0, 32, 50_000), None, "improving", "not established", 200_000),
        ((0.3, 0.2, 0.4, 32, 50_000), False, "no_better_than_baseline", "than '<rule>'", 400_000),
    ],
)
def test_verdicts(gain, is_outperformed, verdict, phrase, suggested_steps):
    diagnosis = diagnose(gain, is_outperformed)
    assert (diagnosis, diagnosis.suggested_steps) == (verdict, suggested_steps)
    assert phrase in diagnosis.evidence[0]


def test_without_a_curve_convergence_is_unknown():
    front = make_front(make_baseline("rule", [[1, 0], [0, -1]]))
    diagnosis = diagnose_run(front, NO_SNAPSHOTS, 1000, planned_steps=50_000)
    assert diagnosis == "improving"
    assert "unknown" in diagnosis.evidence[0]
    assert "no snapshots" in diagnosis.evidence[0]
    assert format_python_call(diagnosis) == "steelyard.train(env, steps=50_000)"


def test_a_flat_curve_is_not_convergence_in_a_short_run_or_below_a_reference():
    assert "fewer than 20,000" in diagnose((0, 0, 0, 32, 1000), steps=2000).evidence[0]
    # The front delivers a utility of 1.5, and these references have 3 and 1.5.
    assert diagnose((0, 0, 0, 32, 50_000), reference=[[4, 0], [0, 4]]) == "improving"
    assert diagnose((0, 0, 0, 32, 50_000), reference=[[2, 0]]) == "converged"


def test_a_much_better_snapshot_rules_out_convergence():
    diagnosis = diagnose((0, 0, 0, 32, 50_000), selection_gain=PairedGain(0.3, 0.2, 0.4, 16, 700))
    assert diagnosis == "improving"
    assert "that of step 700" in diagnosis.evidence[-1]


def test_text_html_and_json_show_everything():
    diagnosis = diagnose((0.3, 0.2, 0.4, 32, 50_000), missing_baselines=["old\x1b"])
    restored = Diagnosis.from_json(json.loads(json.dumps(diagnosis.to_json(), allow_nan=False)))
    assert repr(restored) == repr(diagnosis)
    diagnosis = dataclasses.replace(diagnosis, next_command="steelyard resume x")
    for text in (str(diagnosis), diagnosis._repr_html_()):
        for part in ("improving", "+30% of the lead", "0.200 to 0.300", "resume x", r"old\x1b"):
            assert part in text
    assert "<rule>" not in diagnosis._repr_html_()


@pytest.mark.parametrize(
    ("gain", "expected"), [(-0.3, "no_better_than_baseline"), (0.3, "improving")]
)
def test_the_mean_decides_where_too_few_episodes_ran_for_a_test(gain, expected):
    baseline = make_baseline("rule", [[1, 1], [1, 1]], is_outperformed=None)
    front = make_front(dataclasses.replace(baseline, utility_gain=gain))
    assert diagnose_run(front, NO_SNAPSHOTS, 4_000, 4_000).verdict == expected
