import dataclasses

import numpy as np

from steelyard.objectives import Objective
from steelyard.runs.summary import format_front_summary, format_run_summary
from steelyard.storage.run_directory import RunDirectory
from tests.pareto.fakes import FRONT


def test_the_verdict_comes_first_and_its_command_leads_the_others(evaluated_run):
    text = format_run_summary(evaluated_run, "bandit", RunDirectory(evaluated_run.out))
    assert text.startswith("Verdict: no_better_than_baseline\n")
    assert "always action 2" in text
    assert text.split("Next:\n")[1].splitlines()[0].endswith(evaluated_run.diagnosis.next_command)
    assert "steelyard export" not in text


def test_totals_keep_the_users_sign_and_lengths_appear_where_they_differ():
    front = dataclasses.replace(
        FRONT,
        objectives=("cost", "yield"),
        objective_specs=(Objective("cost", unit="EUR", direction="minimize"), Objective("yield")),
        totals=[[100, 0], [120, 2], [154, 4]],
        selected=[0, 1, 2],
        lengths=[96, 96, 96],
        early_termination_rates=np.zeros(3),
    )
    text = format_front_summary(front)
    assert all(part in text for part in ("cost (EUR)", "100 to 154", "Lower is better for cost"))
    assert "length" not in text
    assert "terminated" not in text
    front = dataclasses.replace(front, lengths=[3, 96, 96], early_termination_rates=[1, 0, 0])
    assert all(part in format_front_summary(front) for part in ("3 to 96", "0 to 100%"))
