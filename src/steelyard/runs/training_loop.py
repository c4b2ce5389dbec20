"""Advance a trainer chunk by chunk, with logging, checkpoints and callbacks."""

import warnings
from collections.abc import Sequence

from steelyard.errors import SteelyardError
from steelyard.runs.checkpointing import Checkpointer
from steelyard.runs.progress import Callback
from steelyard.runs.run_logger import RunLogger
from steelyard.runs.snapshots import SnapshotStore
from steelyard.storage.run_directory import RunDirectory
from steelyard.training.trainer import ChunkResult, Trainer


class TrainingLoop:
    def __init__(
        self,
        trainer: Trainer,
        logger: RunLogger,
        run_directory: RunDirectory | None,
        snapshots: SnapshotStore | None,
    ) -> None:
        self.trainer = trainer
        self.has_trained = trainer.step > 0
        """Whether the run has steps to keep, from a checkpoint or from this process."""
        self._logger = logger
        self._snapshots = snapshots
        self._checkpointer = Checkpointer(run_directory, trainer, logger, snapshots)

    def run(
        self, callback: Callback | None, displays: Sequence[Callback], received_signals: list[int]
    ) -> None:
        """Train until the last step, a signal or a true result from `callback`, then save.

        `displays` are called after every chunk, and `callback` at report points.
        """
        try:
            self._run_chunks(callback, displays, received_signals)
        except BaseException as error:
            self._save_after_error(error)
            raise
        self._checkpointer.save()

    def _run_chunks(
        self, callback: Callback | None, displays: Sequence[Callback], received_signals: list[int]
    ) -> None:
        trainer, logger = self.trainer, self._logger
        should_stop = has_warned = False
        while not (trainer.is_finished or should_stop or received_signals):
            result = trainer.advance()
            logger.record_chunk(
                result, trainer.step, trainer.is_at_report_point, trainer.invalid_episodes.count
            )
            self.has_trained = True
            if self._snapshots:
                self._snapshots.take_if_due()
            self._checkpointer.save_if_due()
            if not has_warned and (error := trainer.invalid_episodes.first_error):
                has_warned = True
                warnings.warn(
                    f"An episode was dropped, and training continues. {error} "
                    "Run.dropped_episodes counts such episodes.",
                    stacklevel=1,
                )
            for display in displays:
                display(logger.get_chunk_progress(trainer.get_policy))
            # Chunk boundaries depend on wall time. Report points do not, so a stop is repeatable.
            if callback and trainer.is_at_report_point:
                should_stop = bool(callback(logger.take_interval_progress(trainer.get_policy)))

    def _save_after_error(self, error: BaseException) -> None:
        trainer, logger = self.trainer, self._logger
        # An environment that fails validation in its first chunk saves nothing, so that the
        # corrected command can use the same directory. Divergence keeps the last checkpoint.
        is_validation_error = isinstance(error, SteelyardError)
        self.has_trained |= trainer.step > 0 and not is_validation_error
        if not self.has_trained or (is_validation_error and not trainer.has_valid_state):
            return
        if trainer.episodes_before_failure is not None:
            result = ChunkResult(trainer.episodes_before_failure, {})
            logger.record_chunk(
                result,
                trainer.step,
                is_at_report_point=False,
                dropped_episode_count=trainer.invalid_episodes.count,
            )
        if logger.metadata.step != trainer.step:  # Interrupted before the chunk was logged.
            trainer.has_valid_state = False
        try:
            self._checkpointer.save()
        except (SteelyardError, OSError) as write_error:
            error.add_note(f"Saving the run failed too: {write_error}")
