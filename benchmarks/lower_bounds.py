"""How often `pick` confirms a violated limit, and how often it confirms an attainable one.

python benchmarks/lower_bounds.py [--count 200]

Totals are sampled from known distributions, instead of a simulator, since
200 confirmations on 8,760-step episodes take billions of steps.
"""

import argparse
import contextlib
import functools
import itertools

import numpy as np
from scipy.stats import norm

from steelyard import Choice, Front, Limit, Unattainable
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.pareto.totals import summarize_front_rows

ROW_COUNT = 16
SHORT_LENGTH, LONG_LENGTH = 20, 8_760
LONG_BUDGET = 8_000
PROBABILITIES = (0.8, 0.95, 0.99)
# For each distribution of an episode's cost: a sampler, its mean and its standard deviation.
COSTS = {
    "Gaussian": (lambda rng, shape: rng.normal(size=shape), 0, 1),
    "lognormal, σ = 1": (lambda rng, shape: rng.lognormal(0, 1, shape), 1.6487, 2.1612),
    "lognormal, σ = 2": (lambda rng, shape: rng.lognormal(0, 2, shape), 7.3891, 54.096),
    "failure, 1 in 50": (lambda rng, shape: rng.random(shape) < 1 / 50, 0.02, 0.14),
    "failure, 1 in 200": (lambda rng, shape: rng.random(shape) < 1 / 200, 0.005, 0.070534),
}


class SyntheticSampler(contextlib.nullcontext):
    """A first weight of x gives an output of x, and adds x standard deviations to the cost."""

    seeding, dropped_count, steps = "seeded", 0, 0

    def __init__(self, name: str, length: int, seed: int) -> None:
        super().__init__(self)
        self.name, self.length, self.rng = name, length, np.random.default_rng(seed)

    def run_episodes(self, weights: np.ndarray, seed_indices: np.ndarray) -> EpisodeBatch:
        sample, _, std = COSTS[self.name]
        shape = (len(weights), len(seed_indices))
        output = np.broadcast_to(weights[:, :1], shape)
        returns = np.stack([output, -output * std - sample(self.rng, shape)], axis=-1)
        lengths = np.full(shape, self.length)
        return EpisodeBatch(returns, returns, lengths, lengths < 0, lengths, lengths < 0)

    def check_seeding(self) -> None:
        pass


def pick_confirmed(
    name: str,
    length: int,
    limit: float | Limit,
    seed: int,
    budget: int | None = None,
    mix: bool = False,
) -> Choice | None:
    open_sampler = functools.partial(SyntheticSampler, name, length)
    weights = np.linspace([0, 1], [1, 0], ROW_COUNT)
    batch = open_sampler(10**9 + seed).run_episodes(weights, np.arange(8))
    returns = batch.returns
    front = Front(
        weights,
        returns.mean(axis=1),
        ("output", "safety"),
        gamma=1,
        errors=returns.std(axis=1) / np.sqrt(7),
        episodes=np.full(ROW_COUNT, 8),
        uniform=np.ones(ROW_COUNT, bool),
        open_sampler=open_sampler,
        **summarize_front_rows(list(map(batch.select, range(ROW_COUNT))), np.ones(2), length),
    )
    with contextlib.suppress(Unattainable):
        choice = front.pick("output", {"safety": limit}, mix=mix, budget=budget, seed=seed)
        return choice if choice.confirmed else None
    return None


def count_violated_bounds(name: str, length: int, count: int, budget: int | None) -> int:
    """Of `count` confirmed bounds, sampled from 0.6 std below the best mean to 0.1 std above."""
    _, mean, std = COSTS[name]
    rng, is_violated, seeds = np.random.default_rng(2027), [], itertools.count()
    while len(is_violated) < count:
        lower_bound = -mean + std * rng.uniform(-0.6, 0.1)
        if choice := pick_confirmed(name, length, lower_bound, next(seeds), budget):
            is_violated.append(-mean - choice.weights[0] * std < lower_bound)
    return sum(is_violated)


def measure_probability_limit(probability: float, mix: bool, count: int) -> str:
    """With Gaussian costs, an output of x is within a limit of -v with probability Φ(v - x).

    The highest feasible output is sampled from -0.1 to 1, until `count` limits are confirmed.
    """
    rng, seeds = np.random.default_rng(2027), itertools.count()
    true_probabilities, refused_count = [], 0
    while len(true_probabilities) < count:
        max_output = rng.uniform(-0.1, 1)
        value = norm.ppf(probability) + max_output
        limit = Limit(-value, probability=probability)
        if choice := pick_confirmed("Gaussian", SHORT_LENGTH, limit, next(seeds), mix=mix):
            outputs = choice.components[:, 0]
            true_probabilities.append(choice.probabilities @ norm.cdf(value - outputs))
        else:
            refused_count += max_output >= 0.5
    violated_count = sum(value < probability for value in true_probabilities)
    return (
        f"| {probability} | {'yes' if mix else 'no'} | {violated_count} "
        f"| {np.median(true_probabilities):.4f} | {refused_count} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    count = parser.parse_args().count
    print(
        "| Cost | Violated, short | Violated, long | Confirmed, short | Confirmed, long "
        "| Confirmed, long, default budget |"
    )
    print("|---" * 6 + "|")
    settings = [(SHORT_LENGTH, None), (LONG_LENGTH, LONG_BUDGET)]
    for name, (_, mean, std) in COSTS.items():
        cells = [count_violated_bounds(name, length, count, budget) for length, budget in settings]
        lower_bound = -mean - std / 2
        for length, budget in [*settings, (LONG_LENGTH, None)]:
            picks = (
                pick_confirmed(name, length, lower_bound, seed, budget) for seed in range(count)
            )
            cells.append(sum(choice is not None for choice in picks))
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
    print(
        "\n| Probability | Mixtures | Violated | Median true probability "
        "| Refused, with a slack of half a std |"
    )
    print("|---" * 5 + "|")
    for probability, mix in itertools.product(PROBABILITIES, (False, True)):
        print(measure_probability_limit(probability, mix, count), flush=True)


if __name__ == "__main__":
    main()
