"""Evaluation episodes as arrays, and the interface through which a front obtains more."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

Seeding = Literal["seeded", "unseeded", "sequential"]
"""What determines an episode: its seed; other randomness; or the number of earlier resets."""


class EpisodeBatch(NamedTuple):
    """One entry for each episode. The leading axes are the same in every field."""

    returns: np.ndarray
    """Discounted sums of rewards, with a last axis of objectives."""
    totals: np.ndarray
    """Undiscounted sums of rewards, likewise. More is better: see `Objective.sign`."""
    lengths: np.ndarray
    is_incomplete: np.ndarray
    """Whether the evaluator stopped the episode before the environment ended it."""
    digests: np.ndarray
    """A hash of the first observation, the length and the sums, which identifies repeats."""
    is_terminated: np.ndarray
    """Whether the episode ended in a terminal state, and not by truncation."""

    @classmethod
    def concatenate(cls, batches: Sequence[Self], axis: int = 0) -> Self:
        return cls._make(np.concatenate(parts, axis) for parts in zip(*batches, strict=True))

    def select(self, index: int | slice | np.ndarray) -> Self:
        return type(self)(*(field[index] for field in self))


class EpisodeSampler(Protocol):
    """Runs one policy on one environment, whose instances stay open between calls."""

    steps: int
    """All environment steps so far."""
    seeding: Seeding
    """The result of the last `check_seeding`."""

    @property
    def dropped_count(self) -> int:
        """Episodes replaced so far because of a non-finite reward or observation."""

    def run_episodes(self, weights: np.ndarray, seed_indices: np.ndarray) -> EpisodeBatch:
        """For `weights` (n, m), a batch with leading axes (n, k).

        `seed_indices` is (k,) for seeds common to all rows, or (n, k). Equal indices give equal
        seeds, and different indices different ones.
        """

    def check_seeding(self) -> None:
        """Update `seeding`, by repeating the first episode."""
