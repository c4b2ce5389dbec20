"""Where a chunk ends: at a report point, or earlier if it would exceed its target duration."""

import time

MIN_LARGE_NUM_ENVS = 128
"""From this `num_envs`, the host's work is sized in vector steps instead of steps."""
_TARGET_CHUNK_SECONDS = 0.5
_INITIAL_CHUNK_VECTOR_STEPS = 16
_MIN_REPORT_COUNT = 20
"""Two report points for each validation snapshot."""
_MAX_REPORT_INTERVAL = 2**20
"""A chunk's buffers have one row for each step, so this bounds their memory."""


def compute_report_interval(steps: int, num_envs: int) -> int:
    """Return a hundredth of `steps`, clipped to a range that depends on `num_envs`."""
    interval = min(max(steps // 100, 250), 10_000)
    if num_envs < MIN_LARGE_NUM_ENVS:
        return interval
    large_interval = min(max(steps // 100, 64 * num_envs), 256 * num_envs)
    return max(interval, min(large_interval, steps // _MIN_REPORT_COUNT, _MAX_REPORT_INTERVAL))


class ChunkTimer:
    """Estimates how many vector steps fit in a chunk's target duration."""

    def __init__(self) -> None:
        self.max_vector_steps = _INITIAL_CHUNK_VECTOR_STEPS
        self._start_time = 0.0

    def start_chunk(self) -> None:
        self._start_time = time.perf_counter()

    def finish_chunk(self, vector_step_count: int) -> None:
        vector_steps_per_second = vector_step_count / (time.perf_counter() - self._start_time)
        self.max_vector_steps = max(1, int(vector_steps_per_second * _TARGET_CHUNK_SECONDS))
