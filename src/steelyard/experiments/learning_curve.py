"""Delivered utility during training, on weights that are the same for every agent."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.evaluation.evaluator import Evaluator
from steelyard.pareto.episodes import EpisodeSampler
from steelyard.pareto.indicators import delivered_utility
from steelyard.policy.policy import Policy
from steelyard.preferences.weights import generate_simplex_weights
from steelyard.runs.progress import Progress
from steelyard.storage import serialization
from steelyard.storage.errors import translate_read_errors
from steelyard.storage.run_directory import CheckpointMetadata

CURVE_FILENAME = "curve.json"
_POLICY_FILENAME = "curve-{step}.safetensors"
_WEIGHT_COUNT = 32


class _CurvePoint(NamedTuple):
    step: int
    elapsed_seconds: float
    utility: float | None
    """None until the point is evaluated."""
    overhead_seconds: float
    """The time taken to save the point's policy."""


def delete_curve_files(directory: Path) -> None:
    for path in (directory / CURVE_FILENAME, *directory.glob(_POLICY_FILENAME.format(step="*"))):
        path.unlink(missing_ok=True)


def measure_delivered_utility(sampler: EpisodeSampler, weights: np.ndarray) -> float:
    """Runs one episode for each row of `weights`, each with its own seed."""
    episodes = sampler.run_episodes(weights, np.arange(len(weights))[:, None])
    return delivered_utility(episodes.returns[:, 0], weights)


class LearningCurveRecorder:
    """A training callback that saves the policy `point_count` times, for `evaluate_points`.

    Evaluating in the callback would open environments in addition to those of training, and
    exceed `copies`. Each point is saved immediately, so that it survives an interruption.
    """

    def __init__(
        self, env: Any, seed: int, point_count: int, directory: Path, start: CheckpointMetadata
    ) -> None:
        self._env, self._seed, self._point_count = env, seed, point_count
        self._path = directory / CURVE_FILENAME
        self._step = start.step
        rows = serialization.load_json(self._path)["rows"] if self._path.exists() else []
        # Elapsed time continues from the checkpoint, which may predate the last point.
        self._points = [
            _CurvePoint(step, elapsed, utility, min(overhead, start.seconds - elapsed))
            for step, elapsed, utility, overhead in rows
            if step <= start.step
        ]

    def __call__(self, progress: Progress) -> None:
        previous_index, index = (
            step * self._point_count // progress.steps for step in (self._step, progress.step)
        )
        self._step = progress.step
        if index == previous_index:
            return
        start_time = time.perf_counter()
        path = self._get_policy_path(progress.step)
        serialization.save_safetensors(path, *progress.policy.to_stored())
        overhead = time.perf_counter() - start_time
        self._points.append(_CurvePoint(progress.step, progress.seconds, None, overhead))
        self._save_points()

    def evaluate_points(self) -> None:
        """Computes each missing utility. Call it after training has closed its environments."""
        for index, point in enumerate(self._points):
            if point.utility is not None:
                continue
            path = self._get_policy_path(point.step)
            with translate_read_errors(path):
                policy = Policy.from_stored(*serialization.load_safetensors(path))
            weights = generate_simplex_weights(_WEIGHT_COUNT, len(policy.objectives))
            # New instances for each point, so that an interruption cannot change a utility.
            with Evaluator(policy, EnvFactory(self._env), self._seed) as evaluator:
                utility = measure_delivered_utility(evaluator, weights)
            self._points[index] = point._replace(utility=utility)
            self._save_points()
            path.unlink()

    def subtract_overhead(self, elapsed_seconds: float) -> float:
        """The run's elapsed time, minus the time that this callback had taken by then."""
        return elapsed_seconds - sum(
            point.overhead_seconds
            for point in self._points
            if point.elapsed_seconds < elapsed_seconds
        )

    def to_array(self) -> np.ndarray:
        """Rows of step, training seconds and delivered utility."""
        rows = [
            [point.step, self.subtract_overhead(point.elapsed_seconds), point.utility]
            for point in self._points
        ]
        return np.array(rows, np.float64).reshape(-1, 3)

    def _get_policy_path(self, step: int) -> Path:
        return self._path.with_name(_POLICY_FILENAME.format(step=step))

    def _save_points(self) -> None:
        serialization.save_json(self._path, {"rows": self._points})
