"""Write training progress as TensorBoard scalars."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from steelyard.errors import SteelyardError
from steelyard.runs.progress import Callback, Progress


def require_tensorboard() -> None:
    if find_spec("tensorboardX") is None:
        raise SteelyardError('TensorBoard logs need: pip install "steelyard[tensorboard]"')


@contextmanager
def open_tensorboard_log(
    log_directory: Path, objectives: tuple[str, ...], start_step: int
) -> Iterator[Callback]:
    """Events that an earlier process wrote after `start_step` are purged."""
    from tensorboardX import SummaryWriter

    # Opened lazily, so that a run that fails in its first chunk leaves no files.
    @functools.cache
    def get_writer() -> SummaryWriter:
        writer = SummaryWriter(str(log_directory), purge_step=start_step + 1, flush_secs=10)
        return stack.enter_context(writer)

    def write_scalars(progress: Progress) -> None:
        for tag, value in _collect_scalars(progress, objectives).items():
            get_writer().add_scalar(tag, value, progress.step)

    with ExitStack() as stack:
        yield write_scalars


def _collect_scalars(progress: Progress, objectives: tuple[str, ...]) -> dict[str, float]:
    scalars = {"steps_per_second": progress.steps_per_second}
    scalars |= {f"train/{name}": value for name, value in progress.metrics.items()}
    if episodes := progress.episodes:
        scalars |= {"utility": episodes.utility.mean(), "episode_length": episodes.length.mean()}
        tags = [f"discounted_return/{name}" for name in objectives]
        scalars |= dict(zip(tags, episodes.returns.mean(axis=0), strict=True))
        if episodes.totals is not None:
            tags = [f"total/{spec.label}" for spec in episodes.objective_specs]
            scalars |= dict(zip(tags, episodes.totals.mean(axis=0), strict=True))
        if episodes.regret is not None:
            scalars["regret"] = episodes.regret.mean()
    return scalars
