"""Record a run's training episodes, in memory and in episodes.csv."""

import numpy as np

from steelyard.objectives import get_signs
from steelyard.runs.config import RunConfig
from steelyard.storage.episodes import EpisodeLayout, EpisodeLog
from steelyard.storage.run_directory import CheckpointMetadata, RunDirectory
from steelyard.training.episode_statistics import Episodes

_UTILITY_WINDOW_EPISODES = 200


class EpisodeLogger:
    def __init__(
        self, config: RunConfig, run_directory: RunDirectory | None, start: CheckpointMetadata
    ) -> None:
        self._config = config
        self.log_file = run_directory.get_episode_log_file() if run_directory else None
        if self.log_file:
            previous_episodes = self.log_file.truncate(start.episode_log)
        else:
            has_regret = config.reference_returns is not None
            layout = EpisodeLayout(config.spaces.objective_specs, has_regret)
            previous_episodes = layout.make_empty_log()
        # The file's columns are fixed, even if `resume` is given a different environment.
        self._has_regret = previous_episodes.regret is not None
        self._has_totals = previous_episodes.totals is not None
        self.chunks = [previous_episodes]
        """The episodes from before the checkpoint, then those of each chunk."""
        self._recent_utilities = previous_episodes.utility[-_UTILITY_WINDOW_EPISODES:]

    @property
    def mean_recent_utility(self) -> float | None:
        return float(self._recent_utilities.mean()) if len(self._recent_utilities) else None

    def record_episodes(self, episodes: Episodes, seconds: np.ndarray) -> None:
        """`seconds` is the training time at which each episode ended."""
        weights = np.asarray(episodes.weights, np.float32)
        returns = np.asarray(episodes.returns, np.float32)
        specs = self._config.spaces.objective_specs
        totals = episodes.totals * get_signs(specs) + 0.0  # The addition turns -0 into 0.
        chunk = EpisodeLog(
            step=np.asarray(episodes.step, np.int64),
            seconds=seconds,
            length=np.asarray(episodes.length, np.int64),
            weights=weights,
            returns=returns,
            regret=self._compute_regret(weights, returns) if self._has_regret else None,
            totals=totals.astype(np.float32) if self._has_totals else None,
            objective_specs=specs,
        )
        self.chunks.append(chunk)
        if self.log_file:
            self.log_file.append(chunk)
        utilities = np.append(self._recent_utilities, chunk.utility)
        self._recent_utilities = utilities[-_UTILITY_WINDOW_EPISODES:]

    def _compute_regret(self, weights: np.ndarray, returns: np.ndarray) -> np.ndarray:
        best_utilities = np.full(len(weights), np.nan)
        if (reference_returns := self._config.reference_returns) is not None:
            # Not a matrix product, whose rounding depends on how many rows the chunk has.
            best_utilities = np.einsum("nm,rm->nr", weights, reference_returns).max(axis=1)
        return (best_utilities - (weights * returns).sum(axis=1)).astype(np.float32)
