"""Fronts with known contents."""

import dataclasses

import numpy as np

from steelyard.pareto.baseline import Baseline
from steelyard.pareto.front import Front
from tests.pareto.selection.fakes import COST, GAIN
from tests.synthetic_runs import make_sphere_front

FRONT = Front(
    weights=[[1, 0], [0.5, 0.5], [0, 1]],
    returns=[[2, 0], [1, 1], [0, 4]],
    objectives=("<b>cost</b>", "wear\x1b[2J"),
    gamma=0.9,
    errors=np.full((3, 2), np.nan),
    episodes=[1, 1, 1],
    uniform=[True, True, False],
    reference=[[4, 0], [0, 4]],
    reference_label="optimal",
)

_BASELINE = Baseline(
    name="_rule",
    kind="user",
    description="",
    totals=np.array([2.0, 20_000]),
    total_intervals=np.array([[2.0, 2], [19_997, 20_003]]),
    total_stds=np.array([0.0, 7]),
    returns=np.array([1.0, -90]),
    episodes=40,
    length=24.0,
    early_termination_rate=0.0,
    rows=np.array([2]),
    differences=np.array([[1.0, -4600]]),
    difference_intervals=np.array([[[1.0, 1], [-4601, -4599]]]),
    relations=("dominates",),
    utility_gain=0.2,
    utility_gain_interval=(0.1, 0.3),
    is_outperformed=True,
    conclusion="The policy dominates <it>.",
)
_TOTALS = np.array([[1, 100], [1, 200], [3, 15_400]])
# Row 1 is dominated in totals, and dominates in discounted returns.
TOTALS_FRONT = Front(
    weights=[[1, 0], [0.5, 0.5], [0, 1]],
    returns=[[0.5, -60], [1, -50], [0.9, -70]],
    objectives=("gain", "cost"),
    gamma=0.9,
    errors=np.zeros((3, 2)),
    episodes=[50] * 3,
    uniform=[True] * 3,
    reference=[[2, -40]],
    objective_specs=(GAIN, COST),
    totals=_TOTALS,
    total_intervals=_TOTALS[..., None] + [[0, 0], [-2, 2]],
    total_stds=[[0, 9]] * 3,
    lengths=[24, 24, 12],
    early_termination_rates=[0, 0, 0.5],
    baselines={_BASELINE.name: _BASELINE},
)


def make_front_with_constant_objective(objective_count):
    front = make_sphere_front((r"$\notacommand$ <b>", *"abcdefg")[:objective_count])
    return dataclasses.replace(front, returns=front.returns * (np.arange(objective_count) != 1))
