"""Confidence bounds on means and probabilities that allow for rare events and skew."""

import math

import numpy as np

ERROR_RATE = 0.01
"""The largest probability that one `pick` confirms a limit that is violated."""
RARE_EVENT_PERIOD = 200
"""`ERROR_RATE` holds for harmful outcomes that occur at least once in this many episodes."""
MIN_CONFIRMATION_EPISODES = 2_000
MAX_CONFIRMATION_TESTS = 10
"""One of ten samples of 2,000 misses a 1-in-200 event with probability 0.00044 or less."""

_MISSED_EVENT_RATE = (
    MAX_CONFIRMATION_TESTS * (1 - 1 / RARE_EVENT_PERIOD) ** MIN_CONFIRMATION_EPISODES
)
_SKEW_CORRECTION = 6
_BLOCK_COUNT = 20
_MAX_BLOCK_VARIANCE_RATIO = 3


def compute_test_risk(bound_count: int) -> float:
    """The part of `ERROR_RATE` that one test of one of `bound_count` limits may use."""
    return (ERROR_RATE - _MISSED_EVENT_RATE) / (MAX_CONFIRMATION_TESTS * max(bound_count, 1))


def compute_binomial_lower_bound(rates: np.ndarray, episode_count: int, risk: float) -> np.ndarray:
    """The exact one-sided bound of Clopper and Pearson on a probability measured as `rates`."""
    from scipy.special import betaincinv

    successes = np.clip(rates, 0, 1) * episode_count
    bounds = betaincinv(successes, episode_count - successes + 1, risk)
    return np.where(successes > 0, bounds, 0.0)


def compute_binomial_interval(rates: np.ndarray, episode_count: int) -> np.ndarray:
    """The exact 95% interval of each probability, on a new last axis."""
    low, complement = (
        compute_binomial_lower_bound(x, episode_count, 0.025) for x in (rates, 1 - rates)
    )
    return np.stack([low, 1 - complement], axis=-1)


def count_required_successes(probability: float, bound_count: int) -> int:
    """The fewest episodes that confirm `probability`, if every one is within the limit."""
    return math.floor(math.log(compute_test_risk(bound_count), probability)) + 1


def compute_bernstein_margin(
    std: np.ndarray, downside: np.ndarray, episode_count: int, bound_count: int
) -> np.ndarray:
    """How far a sample mean must exceed a lower bound: Maurer and Pontil (2009), theorem 4.

    The theorem needs the range of the returns, which is unknown. `downside`, the distance from
    the sample mean to the sample minimum, replaces it; hence `MIN_CONFIRMATION_EPISODES`.
    """
    log_term = math.log(2 / compute_test_risk(bound_count))
    variance_term = std * math.sqrt(2 * log_term / episode_count)
    return variance_term + 7 * downside * log_term / (3 * (episode_count - 1))


def compute_mean(samples: np.ndarray) -> np.ndarray:
    """The mean over the episode axis of (..., episodes, m); exact for a constant objective."""
    minimum = samples.min(axis=-2)
    return minimum + (samples - minimum[..., None, :]).mean(axis=-2)


def compute_standard_error(samples: np.ndarray) -> np.ndarray:
    """The standard error of the mean of (..., episodes, m); NaN for a single episode."""
    count = samples.shape[-2]
    squared_deviations = ((samples - compute_mean(samples)[..., None, :]) ** 2).sum(axis=-2)
    return np.sqrt(squared_deviations / (count * (count - 1) or np.nan))


def compute_interval(samples: np.ndarray) -> np.ndarray:
    """The 95% interval of the mean: (..., episodes, m) -> (..., m, 2); NaN for a single episode.

    A sample under-represents its long tail, so Student's interval is extended on that side, in
    proportion to how much further the samples reach there.
    """
    from scipy.special import stdtrit

    count, mean = samples.shape[-2], compute_mean(samples)
    half_width = stdtrit(count - 1, 0.975) * compute_standard_error(samples)
    asymmetry = (samples.max(axis=-2) - mean) - (mean - samples.min(axis=-2))
    extension = _SKEW_CORRECTION * asymmetry / count
    low = mean - half_width + np.minimum(extension, 0)
    return np.stack([low, mean + half_width + np.maximum(extension, 0)], axis=-1)


def describe_unseen_event_rate(episode_count: int) -> str:
    """The rate of an event that `episode_count` episodes miss with probability 5%."""
    period = 1 / (1 - 0.05 ** (1 / episode_count))
    return f"1 in {max(round(period), 1):,}"


def find_period(digests: np.ndarray) -> int | None:
    """The shortest period above 1 with which the sequence repeats at least twice."""
    if (digests == digests[0]).all():
        return None
    for period in np.flatnonzero(digests[: len(digests) // 2 + 1] == digests[0])[1:]:
        if np.array_equal(digests[period:], digests[:-period]):
            return int(period)
    return None


def is_serially_dependent(samples: np.ndarray) -> bool:
    """Whether consecutive blocks of (episodes, m) differ more than independent samples would."""
    blocks = np.array_split(samples - compute_mean(samples), _BLOCK_COUNT)
    block_variance = sum(len(block) * block.mean(axis=0) ** 2 for block in blocks) / len(blocks)
    variance = len(samples) * compute_standard_error(samples) ** 2
    return bool((block_variance > _MAX_BLOCK_VARIANCE_RATIO * variance).any())
