"""Selection on synthetic fronts, whose true means are known."""

import dataclasses
import json

import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.pareto.front import Front
from steelyard.pareto.selection.search import CandidateSearch
from steelyard.pareto.selection.unattainable import Unattainable
from tests.pareto.selection.fakes import FakeSampler, make_deterministic_front, make_front

POINTS = np.array([[0.0, 10.0], [4.0, 9.0], [8.0, 8.0], [9.0, 4.0], [10.0, 0.0], [8.0, 3.0]])


def run_episodes(front, weights, count, seed):
    return front.open_sampler(seed).run_episodes([weights], np.arange(count)).totals[0]


def sample_arc(row, n, rng):
    """A dense front, on which some row is always only just above a lower bound."""
    angle = row / 127 * np.pi / 2
    return np.array([np.sin(angle), np.cos(angle)]) + rng.normal(0, 0.3, (n, 2))


def sample_risky_totals(row, n, rng):
    """Four behaviors of 32 rows each; those with higher rewards fail more often."""
    is_failure = rng.random(n) < [0, 0.01, 0.1, 0.19][row // 32]
    return np.c_[(1 + row // 32) * ~is_failure, -1.0 * is_failure]


def sample_choice_totals(front, choice, seed):
    counts = np.random.default_rng(seed).multinomial(1000, choice.probabilities)
    parts = zip(choice.components, counts, strict=True)
    return np.vstack([run_episodes(front, w, n, seed + i) for i, (w, n) in enumerate(parts)])


@pytest.mark.parametrize(
    ("maximize", "at_least", "expected"),
    [
        ("a", None, [10, 0]),
        ("a", {"b": 5}, [8, 8]),
        ("a", {"b": 9}, [4, 9]),
        ([1, 10], None, [0, 10]),
        ({"a": 3.5, "b": 1}, {"b": 1, "a": 8.5}, [9, 4]),
        (None, None, [8, 8]),
        (None, {"a": 8.5}, [9, 4]),
    ],
)
def test_deterministic_fronts_give_the_exact_optimum(maximize, at_least, expected):
    front = make_deterministic_front(POINTS)
    choice = front.pick(maximize, at_least)
    assert choice.confirmed
    assert choice.totals.tolist() == expected
    assert choice.total_intervals.T.tolist() == [expected, expected]
    assert run_episodes(front, choice.weights, 1, 0)[0].tolist() == expected


def test_a_bound_satisfied_up_to_float32_rounding_is_accepted():
    front = make_deterministic_front(np.float32([[1, -0.3], [2, -0.7]]).astype(float))
    assert front.pick("a", {"b": -0.3}).totals[0] == 1


def test_a_tie_goes_to_the_row_that_is_better_elsewhere():
    assert make_deterministic_front(np.array([[5, 1], [5, 3], [5, 2], [0, 4]])).pick(
        "a"
    ).totals.tolist() == [5, 3]


def test_of_identical_rows_the_most_central_weights_are_given():
    front = make_deterministic_front(np.array([[0, 1]] * 2 + [[1, 0]] * 3))
    assert front.pick("a").weights.tolist() == [0.75, 0.25]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_balance_ignores_units_and_offsets(unit):
    choice = make_deterministic_front((POINTS + 50) * [unit, 1]).pick()
    assert choice.totals == pytest.approx([58 * unit, 58])


def test_the_balance_of_a_linear_front_is_its_center():
    assert make_deterministic_front(np.c_[np.arange(5), -np.arange(5)]).pick().totals.tolist() == [
        2,
        -2,
    ]


@pytest.mark.parametrize(
    ("sample", "episodes", "mix", "request_count"),
    [
        (sample_arc, 16, False, 100),
        (sample_arc, 1, False, 30),
        (sample_risky_totals, 16, False, 50),
        (sample_risky_totals, 16, True, 10),
    ],
)
def test_random_feasible_requests_satisfy_their_bounds(sample, episodes, mix, request_count):
    rng = np.random.default_rng(1)
    true_means = np.array([sample(row, 10_000, rng).mean(axis=0) for row in range(128)])
    satisfied_count, relative_regrets = 0, []
    for request in range(request_count):
        front = make_front(sample, 128, episodes, seed=request)
        low, high = true_means[:, 1].min(), true_means[:, 1].max()
        lower_bound = rng.uniform(low, high - 0.05 * (high - low))
        choice = front.pick("a", {"b": lower_bound}, mix=mix, seed=request)
        assert choice.episodes_played <= 20_000
        means = sample_choice_totals(front, choice, 10**6 + request).mean(axis=0)
        satisfied_count += means[1] >= lower_bound
        relative_regrets.append(1 - means[0] / true_means[true_means[:, 1] >= lower_bound, 0].max())
    assert satisfied_count >= 0.95 * request_count
    assert np.mean(relative_regrets) < 0.15


def test_a_rare_failure_missing_from_the_front_is_detected():
    front = make_front(sample_risky_totals, 128)
    risky = slice(32, 64)
    assert (front.total_stds[risky] == 0).all(axis=1).sum() > 20
    assert front.pick("a", {"b": 0}, confirm=False).totals[0] > 1
    assert front.pick("a", {"b": 0}).totals.tolist() == [1, 0]


def test_a_row_overestimated_by_noise_is_not_selected():
    front = make_front(lambda row, n, rng: rng.normal(0, 1, (n, 2)), 128)
    assert front.totals[:, 1].max() > 0.4
    with pytest.raises(Unattainable, match="best attainable 'b' is about"):
        front.pick("a", {"b": 0.2})


def test_intervals_cover_the_true_means():
    front = make_front(lambda row, n, rng: rng.normal([row, -row], 0.1, (n, 2)), 3)
    intervals = np.array([front.pick("a", seed=seed).total_intervals[0] for seed in range(100)])
    assert 90 <= ((intervals[:, 0] < 2) & (intervals[:, 1] > 2)).sum() < 100


def test_a_seed_repeats_a_pick_and_long_episodes_shrink_the_budget():
    front = make_front(sample_arc, 128, length=2000)
    first, second = (front.pick("a", {"b": 0.5}, seed=3) for _ in range(2))
    assert first.to_json() == second.to_json()
    assert first.episodes_played <= 1000


def test_a_mixture_interpolates_between_vertices():
    front = make_deterministic_front(np.array([[0.0, 1.0], [1.0, 0.0]]))
    lower_bounds = {"a": 0.3, "b": 0.6}
    with pytest.raises(Unattainable, match=r"with the other limits satisfied, 0\.\n.*\n.*mixture"):
        front.pick("a", lower_bounds)
    exact = front.pick("a", lower_bounds, mix=True, confirm=False)
    assert exact.probabilities == pytest.approx([0.6, 0.4])
    choice = front.pick("a", lower_bounds, mix=True)
    # With ln(2 / risk) = 8.34: 0.483 × √(2 × 8.34 / 6000) + 7 × 0.63 × 8.34 / 17997 = 0.028.
    assert choice.totals == pytest.approx([0.372, 0.628], abs=0.003)
    rng = np.random.default_rng(0)
    assert np.mean([choice.draw(rng)[0] for _ in range(2000)]) == pytest.approx(0.372, abs=0.03)
    assert "with probability" in str(choice)


def test_an_infeasible_bound_reports_the_attainable_value():
    with pytest.raises(Unattainable, match=r"(?s)best attainable 'b' is 10\..*undiscounted"):
        make_deterministic_front(POINTS).pick("a", {"b": 11}, mix=True)


def test_a_stored_front_gives_an_unconfirmed_choice():
    loaded = Front.from_json(make_deterministic_front(POINTS).to_json())
    loaded = dataclasses.replace(loaded, total_stds=loaded.total_stds * np.nan)
    with pytest.raises(Unattainable, match=r"roughly 10 \(from a single episode"):
        loaded.pick("a", {"b": 11})
    choice = loaded.pick("a", {"b": 5})
    record = json.loads(json.dumps(choice.to_json(), allow_nan=False))
    assert (record["confirmed"], record["totals"]) == (False, [8, 8])
    assert "Unconfirmed" in str(choice)
    assert "undiscounted" in str(choice)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"maximize": "aa"}, "Did you mean 'a'"),
        ({"maximize": [1]}, "2 are needed"),
        ({"maximize": 3}, "2 are needed"),
        ({"maximize": [1, -1]}, "non-negative"),
        ({"maximize": {}}, "all zero"),
        ({"at_least": {"c": 1}}, "Unknown objective"),
        ({"at_least": {"a": np.nan}}, "finite number for 'a'"),
        ({"at_least": {"a": "lots"}}, "finite number for 'a'"),
        ({"at_least": [1, 2]}, "maps objectives to limits"),
        ({"budget": 3}, "number of episodes"),
        ({"seed": -1}, "non-negative integer"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(SteelyardError, match=message):
        make_deterministic_front(POINTS).pick(**arguments)


# For each distribution of an episode's cost: a sampler, its mean and its standard deviation.
COSTS = {
    "gaussian": (lambda n, rng: rng.normal(size=n), 0, 1),
    "lognormal": (lambda n, rng: rng.lognormal(0, 1.5, n), 3.0802, 8.9738),
    "1 in 50": (lambda n, rng: rng.random(n) < 1 / 50, 0.02, 0.14),
    "1 in 200": (lambda n, rng: rng.random(n) < 1 / 200, 0.005, 0.070534),
}


def make_cost_front(name, seed, length=20):
    def sample(row, n, rng):
        return np.c_[np.full(n, row), -1.0 * COSTS[name][0](n, rng)]

    return make_front(sample, 4, 4, seed, length)


def is_confirmed(front, lower_bound, **options):
    try:
        return front.pick("a", {"b": lower_bound}, **options).confirmed
    except Unattainable:
        return False


@pytest.mark.parametrize("name", COSTS)
def test_a_bound_just_above_the_true_mean_is_not_confirmed(name):
    _, mean, std = COSTS[name]
    lower_bound = -mean + 0.01 * std
    assert not any(is_confirmed(make_cost_front(name, s), lower_bound, seed=s) for s in range(30))


@pytest.mark.parametrize("name", COSTS)
def test_a_bound_half_a_std_below_the_true_mean_is_confirmed(name):
    _, mean, std = COSTS[name]
    lower_bound = -mean - 0.5 * std
    assert sum(is_confirmed(make_cost_front(name, s), lower_bound, seed=s) for s in range(40)) >= 39


def test_too_few_long_episodes_confirm_nothing_and_name_the_budget():
    front = make_front(lambda row, n, rng: np.c_[np.full(n, row), np.zeros(n)], 4, length=8760)
    choice = front.pick("a", {"b": -2})
    assert (choice.confirmed, choice.episodes, choice.totals.tolist()) == (False, 76, [3, 0])
    assert choice.evaluation_steps == 8760 * choice.episodes_played <= 2_000_000
    for text in ("Not confirmed", "1 in 26", "budget=8000", "70,080,000 steps", "minimum is 2,000"):
        assert text in str(choice)
    assert not front.pick("a", {"b": -2}, budget=1999).confirmed
    assert front.pick("a", {"b": -2}, budget=2000).confirmed


@pytest.mark.parametrize(("budget", "first_z_score"), [(2000, 3), (3999, 3), (4000, -1)])
def test_the_last_test_uses_the_most_conservative_z_score(budget, first_z_score, monkeypatch):
    select_next, z_scores = CandidateSearch.select_next, []

    def record_z_score(search, z_score):
        z_scores.append(z_score)
        return select_next(search, z_score)

    monkeypatch.setattr(CandidateSearch, "select_next", record_z_score)
    assert make_front(sample_arc, 128).pick("a", {"b": 0.5}, budget=budget).confirmed
    assert z_scores[0] == first_z_score
    assert set(z_scores[1:]) <= {3}


def test_a_choice_is_reported_on_seeds_that_the_search_did_not_use():
    sampler = FakeSampler(sample_arc, 128, seed=0)
    front = dataclasses.replace(make_front(sample_arc, 128), open_sampler=lambda seed: sampler)
    choice = front.pick("a", {"b": 0.5})
    indices = np.concatenate(sampler.seed_indices)
    assert len(indices) == choice.episodes_played
    assert not np.isin(indices[-choice.episodes :], indices[: -choice.episodes]).any()
    assert np.sum(indices == 0) > 1  # Several candidates shared the search's first seed.
