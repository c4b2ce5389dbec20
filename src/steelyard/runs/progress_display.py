"""Show training progress on stderr."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from steelyard.formatting import escape_control_characters
from steelyard.runs.progress import Callback, Progress

_INITIAL_LINE_INTERVAL_SECONDS = 5.0
_MAX_LINE_INTERVAL_SECONDS = 60.0
_WINDOW_EPISODES = 200
_MAX_SHOWN_OBJECTIVES = 4


@contextmanager
def open_progress_display(start_step: int, total_steps: int) -> Iterator[Callback]:
    """A progress bar on a terminal; otherwise plain lines at increasing intervals."""
    if not sys.stderr.isatty():
        yield _LinePrinter()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.BarColumn(bar_width=16),
        rich.TextColumn("{task.description}", markup=False),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
    )
    console, formatter = Console(stderr=True), _ProgressFormatter()
    with rich.Progress(
        *columns, console=console, redirect_stdout=False, refresh_per_second=2
    ) as bar:
        task = bar.add_task("compiling", total=total_steps, completed=start_step)
        yield lambda progress: bar.update(
            task, completed=progress.step, description=formatter.format_progress(progress)
        )


def print_status(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class _LinePrinter:
    def __init__(self) -> None:
        self._formatter = _ProgressFormatter()
        self._next_seconds = 0.0
        self._interval_seconds = _INITIAL_LINE_INTERVAL_SECONDS

    def __call__(self, progress: Progress) -> None:
        line = self._formatter.format_progress(progress)
        if progress.seconds >= self._next_seconds or progress.step == progress.steps:
            print_status(line)
            self._next_seconds = progress.seconds + self._interval_seconds
            self._interval_seconds = min(1.2 * self._interval_seconds, _MAX_LINE_INTERVAL_SECONDS)


class _ProgressFormatter:
    """Must receive every chunk's progress, since it averages the totals of the latest episodes."""

    def __init__(self) -> None:
        self._recent_rows: deque[np.ndarray] = deque(maxlen=_WINDOW_EPISODES)
        """An episode's length, followed by its totals."""

    def format_progress(self, progress: Progress) -> str:
        episodes = progress.episodes
        text = (
            f"step {progress.step:,}/{progress.steps:,}, {progress.steps_per_second:,.0f} steps/s"
        )
        if episodes.totals is not None:
            rows = np.column_stack([episodes.length, episodes.totals])
            self._recent_rows.extend(rows[-_WINDOW_EPISODES:])
        if not self._recent_rows:
            return text
        length, *totals = np.mean(self._recent_rows, axis=0)
        terms = [
            f"{spec.name} {spec.format_value(total)}"
            for spec, total in zip(episodes.objective_specs, totals, strict=True)
        ]
        if len(terms) > _MAX_SHOWN_OBJECTIVES:
            terms[_MAX_SHOWN_OBJECTIVES:] = ["..."]
        # The length is stated because the log splits an episode that is very long or endless.
        return escape_control_characters(f"{text}; {', '.join(terms)} in {length:,.0f} steps")
