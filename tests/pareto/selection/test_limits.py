"""Limits on totals and on probabilities, against distributions with known answers."""

import dataclasses
import json

import numpy as np
import pytest

from steelyard import Limit, SteelyardError, Unattainable
from tests.pareto.selection.fakes import COST, GAIN, make_deterministic_front, make_front

SPECS = (GAIN, COST)
DAYS = make_deterministic_front(np.array([[1, 100], [2, 154]]), SPECS)


def make_failure_front(failure_rates, seed=0, episodes=16):
    """Row r gains r, and costs 10 in a failed episode and otherwise 0."""

    def sample(row, count, rng):
        return np.c_[np.full(count, row), 10 * (rng.random(count) < failure_rates[row])]

    return make_front(sample, len(failure_rates), episodes, seed, specs=SPECS)


def pick_within(front, probability, **options):
    return front.pick("gain", at_most={"cost": Limit(5, probability=probability)}, **options)


def test_a_limit_applies_to_totals_unless_it_is_discounted():
    assert DAYS.pick("gain", at_most={"cost": 120}).totals.tolist() == [1, 100]
    discounted = DAYS.pick("gain", at_most={"cost": 120}, discounted=True)
    assert (discounted.totals[1], discounted.returns[1]) == (154, -77)
    assert str(discounted).splitlines()[-1].split() == [
        *("cost", "(EUR)", "77", "77", "to", "77", "154", "154", "to", "154")
    ]


def test_an_unattainable_limit_reports_the_users_sign_and_unit():
    with pytest.raises(Unattainable, match=r"cost ≤ 90 EUR\.\n.* 'cost' is 100 EUR\."):
        DAYS.pick("gain", at_most={"cost": 90})
    with pytest.raises(Unattainable, match=r"about 2\.\d+ EUR .*ask for [23]\.\d+ EUR or more"):
        make_failure_front([0.25, 0.5]).pick("gain", at_most={"cost": 1})


def test_a_front_without_totals_is_never_read_as_totals():
    front = dataclasses.replace(DAYS, totals=None, open_sampler=None)
    with pytest.raises(SteelyardError, match="must be measured: run `steelyard evaluate"):
        front.pick("gain", at_most={"cost": 120})
    choice = front.pick("gain", at_most={"cost": 120}, discounted=True)
    assert (choice.totals, choice.to_json()["totals"], choice.returns[1]) == (None, None, -77)
    assert "γ = 0.9" in str(choice)
    assert "total" not in str(choice)


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize(("discounted", "bound"), [(False, 12), (True, 6)])
def test_a_probability_limit_rejects_a_row_whose_mean_is_within_it(confirm, discounted, bound):
    """Row 1 is within the limit in 69% of episodes. The dominated row 0 is, in 97.7%."""

    def sample(row, count, rng):
        return np.c_[np.full(count, row), rng.normal([11, 10][row], [0.5, 4][row], count)]

    front = make_front(sample, 2, episodes=200, specs=SPECS)
    options = {"confirm": confirm, "discounted": discounted}
    assert front.pick("gain", at_most={"cost": bound}, **options).totals[0] == 1
    choice = front.pick("gain", at_most={"cost": Limit(bound, probability=0.9)}, **options)
    assert (choice.totals[0], choice.confirmed) == (0, confirm)
    assert choice.limit_probabilities == {"cost": pytest.approx(0.977, abs=0.025)}


def test_a_choice_reports_the_limit_and_its_measured_probability():
    choice = pick_within(make_failure_front([0, 0.5]), 0.95)
    record = json.loads(json.dumps(choice.to_json(), allow_nan=False))
    assert record["at_most"] == {"cost": {"value": 5, "probability": 0.95}}
    # With no failure in 2,000 episodes, the lower end is 0.025 ** (1 / 2000).
    assert record["limit_probability_intervals"] == {"cost": pytest.approx([0.998157, 1])}
    assert "cost ≤ 5 EUR in 95% of episodes" in str(choice)
    assert "100% (99.82% to 100%)" in str(choice)


def test_a_lower_limit_counts_episodes_that_equal_it():
    choice = DAYS.pick(minimize="cost", at_least={"gain": Limit(2, probability=0.99)})
    assert (choice.totals[0], choice.limit_probabilities) == (2, {"gain": 1})


@pytest.mark.parametrize(("mix", "seed_count"), [(False, 12), (True, 4)])
def test_probabilities_just_below_the_limit_are_not_confirmed(mix, seed_count):
    rates, chosen_rates = np.array([0, 0.03, 0.052, 0.055, 0.06]), []
    for seed in range(seed_count):
        choice = pick_within(make_failure_front(rates, seed), 0.95, mix=mix, seed=seed)
        rows = np.round(choice.components[:, 0] * 4).astype(int)
        assert choice.confirmed
        chosen_rates.append(choice.probabilities @ rates[rows])
    assert 0.03 <= max(chosen_rates) <= 0.05


def test_a_mixture_spends_the_allowed_fraction_of_episodes():
    front, limits = DAYS, {"cost": Limit(120, probability=0.8)}
    exact = front.pick("gain", at_most=limits, mix=True, confirm=False)
    assert exact.probabilities == pytest.approx([0.8, 0.2])
    # At 6,000 episodes the margin is about 3.1 × √(0.8 × 0.2 / 6000) = 0.016.
    choice = front.pick("gain", at_most=limits, mix=True)
    assert choice.confirmed
    assert choice.limit_probabilities["cost"] == pytest.approx(0.817, abs=0.002)


def test_a_high_probability_takes_a_larger_test_or_names_the_budget():
    """ln(0.000956) / ln(0.999) = 6,949.5."""
    front = make_failure_front([0, 0.5])
    assert pick_within(front, 0.999).episodes == 6950
    choice = pick_within(front, 0.999, budget=4000)
    assert not choice.confirmed
    assert "the minimum is 6,950" in choice.status


def test_an_unattainable_probability_reports_the_best_one():
    with pytest.raises(Unattainable, match=r"probability of cost ≤ 5 EUR is about 0\.[78]"):
        pick_within(make_failure_front([0.2, 0.5], episodes=200), 0.95)


@pytest.mark.parametrize("probability", [0, 1, 95, np.nan, "0.9"])
def test_an_invalid_probability_is_rejected(probability):
    with pytest.raises(SteelyardError, match="probability must be above 0"):
        Limit(8, probability=probability)


def test_given_weights_are_measured_as_they_are():
    front = make_failure_front([0, 0.1, 0.5])
    choice = front.pick(weights={"gain": 4, "cost": 6}, at_most={"cost": 2})
    assert (choice.weights.tolist(), choice.confirmed) == (pytest.approx([0.4, 0.6]), True)
    assert choice.totals == pytest.approx([1, 1], abs=0.2)
    with pytest.raises(SteelyardError, match="no row with the weights"):
        front.pick(weights=[4, 6], confirm=False)


@pytest.mark.parametrize(
    ("limit", "confirm", "message"),
    [(4, True, "violate"), (3, False, "violate"), (5.15, True, "too near")],
)
def test_given_weights_that_fail_a_limit_are_not_replaced(limit, confirm, message):
    front = make_failure_front([0, 0.5], episodes=100)
    with pytest.raises(
        Unattainable, match=rf"(?s)weights \[1, 0\].*cost \(EUR\) +[45]\b.*{message}"
    ):
        front.pick(weights=[1, 0], at_most={"cost": limit}, confirm=confirm, budget=8000)
