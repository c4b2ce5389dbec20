import dataclasses

from steelyard.formatting import MAX_LINE_WIDTH
from steelyard.objectives import Objective
from tests.pareto.fakes import FRONT, TOTALS_FRONT
from tests.pareto.selection.fakes import make_front


def test_the_table_shows_totals_spreads_lengths_and_baselines():
    lines = [" ".join(line.split()) for line in str(TOTALS_FRONT).splitlines()]
    start = lines.index("gain (kg) cost (EUR) weights std cost length terminated early episodes")
    assert lines[start + 1 : start + 5] == [
        "1 100 ± 2 [1, 0] 9 24 0% 50",
        "3 15400 ± 2 [0, 1] 9 12 50% 50",
        "_rule 2 20000 ± 3 7 24 0% 40",
        "_rule: The policy dominates <it>.",
    ]
    assert "Lower is better for cost." in lines
    assert "dominates &lt;it&gt;" in TOTALS_FRONT._repr_html_()


def test_endless_episodes_state_their_step_count():
    assert "over 917 steps" in str(dataclasses.replace(TOTALS_FRONT, horizon=917))


def test_a_front_without_totals_is_labelled_as_discounted():
    assert "Returns are discounted by γ = 0.9" in str(FRONT)
    assert "has no totals" in str(FRONT)


def test_many_objectives_wrap_to_the_terminal_width():
    specs = tuple(Objective(f"objective {index}", unit="kWh") for index in range(6))
    front = make_front(lambda row, n, rng: rng.normal(100, 30, (n, 6)), 30, specs=specs)
    assert max(map(len, str(front).splitlines())) <= MAX_LINE_WIDTH
    assert all(spec.label in str(front) for spec in specs)
