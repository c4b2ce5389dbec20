"""The episodes of baselines, each of which is run once however often it is requested."""

import numpy as np

from steelyard.evaluation.actors import Actor
from steelyard.evaluation.evaluator import Evaluator
from steelyard.pareto.episodes import EpisodeBatch


class EpisodeCache:
    """The episodes of one actor, by input and seed index."""

    def __init__(self, evaluator: Evaluator, actor: Actor, max_length: int | None = None) -> None:
        self._evaluator, self._actor, self._max_length = evaluator, actor, max_length
        self._positions: dict[tuple[bytes, int], int] = {}
        self._episodes = evaluator.run_baseline_episodes(actor, np.zeros(0), np.zeros(0, int))

    def get_mean_length(self, default: float) -> float:
        return self._episodes.lengths.mean() if self._positions else default

    def get_episodes(self, inputs: np.ndarray, indices: np.ndarray) -> EpisodeBatch:
        """One for each of the leading `inputs` and `indices` that fit the evaluator's limit."""
        keys = [(row.tobytes(), int(index)) for row, index in zip(inputs, indices, strict=True)]
        missing = {key: row for row, key in enumerate(keys) if key not in self._positions}
        rows = np.array(list(missing.values()), int)
        batch = self._evaluator.run_baseline_episodes(
            self._actor, inputs[rows], indices[rows], self._max_length
        )
        for key in list(missing)[: len(batch.lengths)]:
            self._positions[key] = len(self._positions)
        self._episodes = EpisodeBatch.concatenate([self._episodes, batch])
        positions = [self._positions.get(key, -1) for key in keys]
        return self._episodes.select(np.array(positions[: [*positions, -1].index(-1)], int))

    def get_totals(self, inputs: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """The totals of every input on every index, (inputs, indices, m); NaN if out of steps."""
        rows = np.repeat(np.arange(len(inputs)), len(indices))
        finished = self.get_episodes(inputs[rows], np.tile(indices, len(inputs))).totals
        totals = np.full((len(rows), finished.shape[1]), np.nan)
        totals[: len(finished)] = finished
        return totals.reshape(len(inputs), len(indices), finished.shape[1])
