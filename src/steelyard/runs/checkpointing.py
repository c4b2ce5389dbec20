"""Schedule checkpoints, order their writes, and save the policy even when the disk is full."""

import copy
import time
import warnings

from steelyard.errors import SteelyardError
from steelyard.jax_utils.pytrees import count_bytes
from steelyard.runs.interrupts import extend_grace_period
from steelyard.runs.run_logger import RunLogger
from steelyard.runs.snapshots import SnapshotStore
from steelyard.storage.run_directory import RunDirectory
from steelyard.training.trainer import Trainer

INTERVAL_SECONDS = 20.0
MAX_TIME_FRACTION = 0.03
"""The interval grows so that saving takes at most this fraction of the wall time."""
_ESTIMATED_BYTES_PER_SECOND = 300e6
CHECKPOINT_STEP_KEY = "checkpoint_step"
"""In the data of a policy that was saved without a checkpoint: the last checkpoint's step, or 0."""


class Checkpointer:
    """Wall time determines only when a checkpoint is saved, which never affects results."""

    def __init__(
        self,
        run_directory: RunDirectory | None,
        trainer: Trainer,
        logger: RunLogger,
        snapshots: SnapshotStore | None,
    ) -> None:
        self._run_directory = run_directory
        self._trainer = trainer
        self._logger = logger
        self._snapshots = snapshots
        self._checkpoint_metadata = logger.metadata
        # The policy is behind the checkpoint after a kill, and ahead of it after a failed write.
        self._policy_step = run_directory.load_policy_metadata().step if run_directory else 0
        self._has_warned = False
        self._schedule_next_save(count_bytes(trainer.state) / _ESTIMATED_BYTES_PER_SECOND)

    def save_if_due(self) -> None:
        """A failed save is retried after the next interval, and training continues."""
        if time.perf_counter() < self._next_save_time:
            return
        try:
            self.save()
        except (SteelyardError, OSError) as error:
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"The checkpoint at step {self._trainer.step:,} was not saved. Training "
                    f"continues, and the write will be retried. {error}",
                    stacklevel=1,
                )

    def save(self) -> None:
        """Write the logs and the checkpoint, then the policy even if those writes failed."""
        trainer = self._trainer
        if not self._run_directory or not trainer.step:
            return
        start_time = time.perf_counter()
        has_trained = trainer.step > self._checkpoint_metadata.step
        try:
            with extend_grace_period():
                try:
                    # A failure changes the seeds of the resumed run, even at the same step.
                    if trainer.has_valid_state and (has_trained or trainer.has_failed):
                        self._save_checkpoint(self._run_directory)
                finally:
                    is_retrained = has_trained and trainer.step == self._policy_step
                    if trainer.step > self._policy_step or is_retrained:
                        self._save_policy(self._run_directory)
                if self._snapshots:
                    self._snapshots.save_pending()
        finally:
            self._schedule_next_save(time.perf_counter() - start_time)

    def _save_checkpoint(self, run_directory: RunDirectory) -> None:
        logger = self._logger
        logger.flush_logs()  # The checkpoint may refer only to rows that are durable.
        run_directory.save_checkpoint(
            logger.metadata, logger.get_checkpoint_data(), self._trainer.get_checkpoint_arrays()
        )
        self._checkpoint_metadata = logger.metadata

    def _save_policy(self, run_directory: RunDirectory) -> None:
        step, metadata = self._trainer.step, self._checkpoint_metadata
        data, arrays = self._trainer.get_policy().to_stored()
        if step > metadata.step:
            data[CHECKPOINT_STEP_KEY] = metadata.step
            # Keep the checkpoint's log positions, because `resume` truncates the logs there.
            seconds = self._logger.metadata.seconds
            metadata = copy.replace(metadata, step=step, seconds=seconds)
        try:
            run_directory.save_policy(metadata, data, arrays)
        except SteelyardError, OSError:
            if not (self._snapshots and self._snapshots.release_disk_space()):
                raise
            run_directory.save_policy(metadata, data, arrays)
        self._policy_step = step

    def _schedule_next_save(self, save_seconds: float) -> None:
        interval_seconds = max(INTERVAL_SECONDS, save_seconds / MAX_TIME_FRACTION)
        self._next_save_time = time.perf_counter() + interval_seconds
