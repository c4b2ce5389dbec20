"""Independent streams of random numbers from one seed."""

from enum import IntEnum

import numpy as np

from steelyard.policy.validation import validate_seed


class Stream(IntEnum):
    AGENT = 1
    ENVIRONMENT = 2
    EVALUATION = 3
    CONFIRMATION = 5


def generate_random_words(count: int, seed: int, stream: Stream, offset: int = 0) -> np.ndarray:
    """Return `count` uint32 values; a pair of them is JAX key data."""
    sequence = np.random.SeedSequence(validate_seed(seed), spawn_key=(stream, offset))
    return sequence.generate_state(count)


def generate_env_seeds(count: int, seed: int, stream: Stream, offset: int = 0) -> np.ndarray:
    """Return `count` seeds for `reset`. They fit int32, which many simulators require."""
    return generate_random_words(count, seed, stream, offset) >> 1
