"""When to stop an episode that the environment may never end."""

import math
from dataclasses import dataclass

NEGLIGIBLE_DISCOUNT = 1e-4
MAX_HORIZON = 10_000
MIN_LIMIT = 1_000
MAX_DECLARED_LIMIT = 1_000_000
"""A larger declared time limit stands for none."""
DEFAULT_PROBE_STEPS = 40_000
"""More than a year of 15-minute steps."""


def compute_horizon(gamma: float) -> int:
    """The steps after which the discount is negligible, up to `MAX_HORIZON`."""
    if gamma**MAX_HORIZON >= NEGLIGIBLE_DISCOUNT:
        return MAX_HORIZON
    return 1 if gamma == 0 else math.floor(math.log(NEGLIGIBLE_DISCOUNT, gamma)) + 1


@dataclass
class EpisodeLimit:
    """Without a declared time limit, an episode that reaches `max_steps` is run again, alone, for
    up to `probe_steps`. If it ends, `max_steps` grows; if not, such episodes count as endless.
    """

    gamma: float
    declared_limit: int | None
    probe_steps: int
    longest_episode: int = 0
    """The longest that the environment has ended; 0 if none."""
    has_endless_episodes: bool = False
    max_horizon: int = MAX_HORIZON
    """Lowered where the step budget holds too few endless episodes."""

    @property
    def is_declared(self) -> bool:
        return 0 < (self.declared_limit or 0) <= MAX_DECLARED_LIMIT

    @property
    def is_unknown(self) -> bool:
        return not (self.is_declared or self.longest_episode or self.has_endless_episodes)

    @property
    def max_steps(self) -> int:
        if self.declared_limit and self.is_declared:
            return self.declared_limit
        horizon = min(compute_horizon(self.gamma), self.max_horizon)
        if self.has_endless_episodes and not self.longest_episode:
            return horizon
        return max(horizon, MIN_LIMIT, 2 * self.longest_episode)
