"""Detects instances that affect each other, through a shared engine or class-level state."""

from itertools import islice

import numpy as np

from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.validation.traces import generate_rollout, record_trace
from steelyard.envs.vector.subprocess_env import SubprocessVectorEnv
from steelyard.envs.vector.sync_env import SyncVectorEnv

# Aperiodic, so that no counter of resets or steps can match it. Noise matches it with a probability
# of at most 2**-40 for each traced value.
_IS_INTERLEAVED = [digit == "1" for digit in "1001011000111010010011011100010110100101"]


def detect_interference(
    backend: SyncVectorEnv | SubprocessVectorEnv, spaces: Spaces, other_index: int
) -> bool:
    """Whether calls to instance `other_index` change the results of instance 0.

    They do if some value is equal in every isolated rollout and differs in every interleaved one.
    That excludes unseeded noise and state that persists between episodes. A seeded, independent
    environment passes after the first two rollouts.
    """
    try:
        expected = record_trace(backend, spaces)
        is_candidate = np.ones(expected.shape, bool)
        for is_interleaved in _IS_INTERLEAVED:
            if is_interleaved:
                is_candidate &= _record_interleaved_trace(backend, spaces, other_index) != expected
            else:
                is_candidate &= record_trace(backend, spaces) == expected
            if not is_candidate.any():
                return False
    except Exception:
        # Instance 0 fails in isolation. Training will raise that error, with its step number.
        return False
    return True


def _record_interleaved_trace(
    backend: SyncVectorEnv | SubprocessVectorEnv, spaces: Spaces, other_index: int
) -> np.ndarray:
    """Returns NaN, which differs from every value, if either instance raises."""
    # Use of the global `random` module alone does not count as interference.
    other_rollout = generate_rollout(
        backend, spaces, other_index, other_index, preserve_random=True
    )
    try:
        # Two calls, so that a reset is always followed by a step.
        return record_trace(backend, spaces, before_step=lambda: list(islice(other_rollout, 2)))
    except Exception:
        return np.array(np.nan)
