"""Track a run's step, training time, episodes and metrics."""

import copy
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from steelyard.policy.policy import Policy
from steelyard.runs.config import RunConfig
from steelyard.runs.episode_logger import EpisodeLogger
from steelyard.runs.metrics_logger import MetricsLogger
from steelyard.runs.progress import Progress
from steelyard.storage.episodes import EpisodeLog
from steelyard.storage.errors import translate_read_errors
from steelyard.storage.metrics import MetricColumns
from steelyard.storage.run_directory import (
    CHECKPOINT_FILENAME,
    CheckpointMetadata,
    RunDirectory,
    StoredArrays,
)
from steelyard.training.trainer import ChunkResult

_THROUGHPUT_WINDOW_CHUNKS = 20
_METRIC_SUMS_KEY = "metric_sums"


class RunLogger:
    """Truncates the log files to `checkpoint`, or to their headers if there is none."""

    def __init__(
        self, config: RunConfig, run_directory: RunDirectory | None, checkpoint: StoredArrays | None
    ) -> None:
        start, metric_sums = CheckpointMetadata(), {}
        if run_directory and checkpoint:
            start = checkpoint.metadata
            with translate_read_errors(run_directory.path / CHECKPOINT_FILENAME):
                metric_sums = msgspec.convert(checkpoint.data[_METRIC_SUMS_KEY], dict[str, float])
        self._total_steps = config.steps
        self._start_time = time.perf_counter() - start.seconds
        self._episodes = EpisodeLogger(config, run_directory, start)
        metrics_file = run_directory.get_metrics_log_file() if run_directory else None
        self._metrics = MetricsLogger(metrics_file, start.metrics_log, metric_sums)
        self.metadata = start
        """The current step and time. The log positions are valid only after `flush_logs`."""
        self._update_log_positions()
        self._recent_metadata = deque([start], _THROUGHPUT_WINDOW_CHUNKS)
        self._first_unreported_chunk = len(self._episodes.chunks)
        self._reported_metrics: dict[str, float] = {}

    def record_chunk(
        self, result: ChunkResult, step: int, is_at_report_point: bool, dropped_episode_count: int
    ) -> None:
        previous, seconds = self.metadata, time.perf_counter() - self._start_time
        end_seconds = np.interp(
            result.episodes.step, [previous.step, step], [previous.seconds, seconds]
        )
        self._episodes.record_episodes(result.episodes, end_seconds)
        self._metrics.accumulate_metrics(result.metrics)
        self._reported_metrics = self._metrics.finish_interval(step) if is_at_report_point else {}
        self.metadata = CheckpointMetadata(
            step, seconds, dropped_episode_count=dropped_episode_count
        )
        self._recent_metadata.append(self.metadata)

    def flush_logs(self) -> None:
        """Make both log files durable, and record their positions in `metadata`."""
        for log_file in (self._episodes.log_file, self._metrics.log_file):
            if log_file:
                log_file.flush()
        self._update_log_positions()

    def get_checkpoint_data(self) -> dict[str, Any]:
        return {_METRIC_SUMS_KEY: self._metrics.sums}

    def get_episodes(self) -> EpisodeLog:
        return EpisodeLog.concatenate(self._episodes.chunks)

    def get_metrics(self) -> MetricColumns:
        return self._metrics.get_columns()

    def get_chunk_progress(self, make_policy: Callable[[], Policy]) -> Progress:
        """With the latest chunk's episodes, and with metrics only at a report point."""
        return self._make_progress(make_policy, first_chunk=-1)

    def take_interval_progress(self, make_policy: Callable[[], Policy]) -> Progress:
        """With every episode since the previous call."""
        progress = self._make_progress(make_policy, self._first_unreported_chunk)
        self._first_unreported_chunk = len(self._episodes.chunks)
        return progress

    def _make_progress(self, make_policy: Callable[[], Policy], first_chunk: int) -> Progress:
        current = self.metadata
        # The first chunk is mostly compilation, so it is excluded once there is a second.
        oldest = self._recent_metadata[1 if len(self._recent_metadata) > 2 else 0]
        return Progress(
            step=current.step,
            steps=self._total_steps,
            seconds=current.seconds,
            steps_per_second=(current.step - oldest.step) / (current.seconds - oldest.seconds),
            utility=self._episodes.mean_recent_utility,
            episodes=EpisodeLog.concatenate(self._episodes.chunks[first_chunk:]),
            metrics=self._reported_metrics,
            make_policy=make_policy,
        )

    def _update_log_positions(self) -> None:
        if self._episodes.log_file and self._metrics.log_file:
            self.metadata = copy.replace(
                self.metadata,
                episode_log=self._episodes.log_file.position,
                metrics_log=self._metrics.log_file.position,
            )
