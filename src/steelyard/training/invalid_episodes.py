"""Count episodes dropped for a non-finite reward or observation, and raise when frequent."""

from dataclasses import dataclass

from steelyard.errors import SteelyardError

_TOLERATED_COUNT = 3
_TOLERATED_FRACTION = 0.02


@dataclass
class InvalidEpisodeCounter:
    count: int = 0
    first_error: SteelyardError | None = None

    def add(self, error: SteelyardError, valid_episode_count: int) -> None:
        """Count one dropped episode. `valid_episode_count` is the number completed so far.

        Raises once `count` exceeds 3 plus 2% of all episodes so far.
        """
        self.count += 1
        self.first_error = self.first_error or error
        episode_count = self.count + valid_episode_count
        if self.count > _TOLERATED_COUNT + _TOLERATED_FRACTION * episode_count:
            raise SteelyardError(
                f"{self.first_error} Non-finite values occurred in {self.count:,} of "
                f"{episode_count:,} episodes, which is too many to drop (the limit is "
                f"{_TOLERATED_COUNT} plus {_TOLERATED_FRACTION:.0%} of the episodes)."
                + ("" if error is self.first_error else f" The latest: {error}")
            ) from error
