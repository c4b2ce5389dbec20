"""The argument of a training callback."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from steelyard.policy.policy import Policy
from steelyard.storage.episodes import EpisodeLog


@dataclass(frozen=True, eq=False)
class Progress:
    """The state of training at a report point."""

    step: int
    steps: int
    """The run's total."""
    seconds: float
    """Time spent training, including the time before any resume."""
    steps_per_second: float
    utility: float | None
    """The mean w·(discounted return) of the latest episodes, exploration included."""
    episodes: EpisodeLog = field(repr=False)
    """The episodes that ended since the previous call."""
    metrics: dict[str, float]
    """Means over the gradient steps since the previous report point, and their "update_count".

    Empty if there were none. The names, such as "loss" and "td_error", depend on the agent.
    """
    make_policy: Callable[[], Policy] = field(repr=False)

    @functools.cached_property
    def policy(self) -> Policy:
        """The current policy. Read it during the callback; the result stays valid afterwards."""
        return self.make_policy()


Callback = Callable[[Progress], bool | None]
