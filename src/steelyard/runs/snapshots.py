"""Keep copies of the policy at intervals of training, for validation when training ends."""

import warnings
from contextlib import suppress

from steelyard.errors import SteelyardError
from steelyard.jax_utils.pytrees import count_bytes, from_arrays, to_arrays
from steelyard.policy.extraction import PolicyParams
from steelyard.policy.policy import Policy
from steelyard.policy.serialization import ARRAY_PREFIX
from steelyard.storage.run_directory import Arrays, RunDirectory
from steelyard.storage.snapshot_files import SnapshotFiles
from steelyard.training.trainer import Trainer

MAX_INTERVAL_COUNT = 10
MAX_TOTAL_BYTES = 2**28
"""A large policy gets fewer snapshots, down to the one at half of the steps."""


class SnapshotStore:
    """At most one snapshot in each of equal intervals of the total steps.

    It is taken at the interval's first report point, so it does not depend on wall time. Snapshots
    are files; they are in memory only without a run directory, or after a failed write.
    """

    def __init__(
        self, run_directory: RunDirectory | None, trainer: Trainer, total_steps: int
    ) -> None:
        self._trainer, self._total_steps = trainer, total_steps
        self._files = SnapshotFiles(run_directory.path) if run_directory else None
        self._saved_steps = set(self._files.list_steps() if self._files else ())
        self._unsaved: dict[int, Arrays] = {}
        self._has_warned = False
        self._interval_count = MAX_INTERVAL_COUNT

    @property
    def steps(self) -> list[int]:
        return sorted(self._saved_steps | self._unsaved.keys())

    def restore(self, previous_total_steps: int, returned_step: int) -> None:
        """Fit the stored snapshots to the trainer's step and to the total, which may be new.

        Of several in one interval, that of `returned_step` is kept, or else the first.
        """
        step = self._trainer.step
        kept_steps: dict[int, int] = {}
        if step:
            self._fit_interval_count(self._get_arrays())
            is_extended = step == previous_total_steps < self._total_steps
            # Later snapshots belong to training that was lost, and that may not repeat exactly.
            steps = {old for old in self.steps if old <= step} | ({step} if is_extended else set())
            for old in sorted(steps, key=lambda old: (old != returned_step, old)):
                kept_steps.setdefault(self._get_interval_index(old), old)
        for old in self._saved_steps - set(kept_steps.values()):
            self._saved_steps.remove(old)
            if self._files:
                self._files.delete(old)
        if step in kept_steps.values() and step not in self._saved_steps:
            self._add(self._get_arrays())

    def take_if_due(self) -> None:
        """Call this after each chunk, before its checkpoint."""
        trainer = self._trainer
        if trainer.is_at_report_point and not trainer.is_finished and self._is_due():
            arrays = self._get_arrays()
            self._fit_interval_count(arrays)
            if self._is_due():
                self._add(arrays)

    def load_policy(self, step: int, template: Policy) -> Policy | None:
        """`template` with the parameters of `step`; None, with a warning, if they are damaged."""
        params = PolicyParams(template.controller.policy_fn, template.return_scale)
        try:
            params = from_arrays(params, self._load_arrays(step), ARRAY_PREFIX)
        except SteelyardError as error:
            warnings.warn(f"Validation omits the snapshot of step {step:,}. {error}", stacklevel=1)
            return None
        return Policy(template.config, template.run_spec, template.spaces, *params)

    def save_pending(self) -> None:
        """Write the snapshots that are only in memory. A failure is a warning, given once."""
        if self._files is None:
            return
        for step in list(self._unsaved):
            try:
                self._files.save(step, self._unsaved[step])
            except (SteelyardError, OSError) as error:
                if not self._has_warned:
                    self._has_warned = True
                    warnings.warn(
                        f"The validation snapshot of step {step:,} was not saved. Training "
                        f"continues, and the snapshot is kept in memory. {error}",
                        stacklevel=1,
                    )
                return
            self._saved_steps.add(step)
            del self._unsaved[step]

    def release_disk_space(self) -> bool:
        """Move the snapshots from files to memory. Returns whether any file was deleted."""
        steps = list(self._saved_steps)
        for step in steps:
            with suppress(SteelyardError):
                self._unsaved[step] = self._load_arrays(step)
                assert self._files
                self._files.delete(step)
                self._saved_steps.remove(step)
        return len(self._saved_steps) < len(steps)

    def _is_due(self) -> bool:
        index = self._get_interval_index(self._trainer.step)
        return index > max(map(self._get_interval_index, self.steps), default=0)

    def _get_interval_index(self, step: int) -> int:
        return step * self._interval_count // self._total_steps

    def _fit_interval_count(self, arrays: Arrays) -> None:
        # Even, so that one interval starts at half of the steps.
        count = MAX_TOTAL_BYTES // count_bytes(arrays) // 2 * 2
        self._interval_count = min(max(count, 2), MAX_INTERVAL_COUNT)

    def _get_arrays(self) -> Arrays:
        policy = self._trainer.get_policy()
        params = PolicyParams(policy.controller.policy_fn, policy.return_scale)
        return to_arrays(params, ARRAY_PREFIX)

    def _load_arrays(self, step: int) -> Arrays:
        if self._files is None or step in self._unsaved:
            return self._unsaved[step]
        return self._files.load(step)

    def _add(self, arrays: Arrays) -> None:
        self._unsaved[self._trainer.step] = arrays
        self.save_pending()
