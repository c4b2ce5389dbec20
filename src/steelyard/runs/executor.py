"""Execute a run in this process: from step 0 or a checkpoint, to its end or an interruption."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from steelyard.errors import SteelyardError
from steelyard.runs import finalization, summary
from steelyard.runs.config import RunConfig
from steelyard.runs.env_changes import record_env_change
from steelyard.runs.evaluation_request import EvaluationRequest
from steelyard.runs.finalization import Evaluation, Finalizer
from steelyard.runs.interrupts import defer_interrupts
from steelyard.runs.policy_selection import TrainingResult
from steelyard.runs.progress import Callback
from steelyard.runs.progress_display import open_progress_display, print_status
from steelyard.runs.result import Run
from steelyard.runs.run_logger import RunLogger
from steelyard.runs.snapshots import SnapshotStore
from steelyard.runs.tensorboard import open_tensorboard_log, require_tensorboard
from steelyard.runs.training_loop import TrainingLoop
from steelyard.storage.errors import prefix_errors_with_path
from steelyard.storage.run_directory import (
    CHECKPOINT_FILENAME,
    CheckpointMetadata,
    RunDirectory,
    StoredArrays,
)
from steelyard.training.trainer import Trainer


@dataclass
class RunExecutor:
    """The fields are the arguments of `train` that do not affect training results.

    The caller holds the write lock of `run_directory`.
    """

    run_directory: RunDirectory | None
    worker_count: int | None
    callback: Callback | None
    show_progress: bool
    use_tensorboard: bool
    should_evaluate: bool
    should_write_report: bool
    _: KW_ONLY
    baselines: Any = None
    evaluation_budget: Any = None
    _loop: TrainingLoop | None = field(default=None, init=False)
    _finalizer: Finalizer | None = field(default=None, init=False)
    _has_reported_stop: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._request = EvaluationRequest(self.baselines, self.evaluation_budget)
        if self.callback is not None and not callable(self.callback):
            raise SteelyardError(f"callback must be a function, not {self.callback!r}.")
        if self.use_tensorboard:
            require_tensorboard()
            if not self.run_directory:
                raise SteelyardError("tensorboard=True needs out=, a directory for the logs.")

    @property
    def has_trained(self) -> bool:
        return self._loop is not None and self._loop.has_trained

    @contextmanager
    def attach_policy_to_errors(self) -> Iterator[None]:
        """Set `error.policy` on any exception. Wrap `run` and the environments' cleanup in this."""
        try:
            yield
        except BaseException as error:
            if self._loop and self._loop.has_trained:
                trainer = self._loop.trainer
                selected_policy = self._finalizer and self._finalizer.selected_policy
                vars(error)["policy"] = selected_policy or trainer.get_policy()
                error.add_note(
                    f"The policy trained for {trainer.step:,} steps is in `error.policy`."
                )
                if message := self._report_stop():
                    error.add_note(message)
            raise

    def run(
        self, config: RunConfig, checkpoint: StoredArrays | None = None, is_resumed: bool = False
    ) -> Run:
        run_directory = self.run_directory
        # Off-policy updates use the other cores, and a callback may modify the environment.
        if self.callback or not config.agent_config.updates_after_observe:
            self.worker_count = self.worker_count or 0
        self._request.check(config, run_directory)
        logger = RunLogger(config, run_directory, checkpoint)
        # Outermost, so that worker processes have exited before a signal ends this process.
        with ExitStack() as stack:
            received_signals = stack.enter_context(defer_interrupts()) if run_directory else []
            try:
                with self._create_trainer(config, checkpoint) as trainer:
                    snapshots = SnapshotStore(run_directory, trainer, config.steps)
                    # A stored run needs snapshots in any case, since `resume` may evaluate it.
                    needs_snapshots = self.should_evaluate or run_directory is not None
                    self._loop = TrainingLoop(
                        trainer, logger, run_directory, snapshots if needs_snapshots else None
                    )
                    self._prepare_directory(config, trainer, snapshots, is_resumed)
                    with self._open_displays(config, trainer.step) as displays:
                        self._loop.run(self.callback, displays, received_signals)
                    policy, state = trainer.get_policy(), trainer.state
            finally:
                if received_signals and self.show_progress:
                    self._report_stop()

        episodes = logger.get_episodes()
        if not len(episodes):
            _check_no_dropped_episodes(trainer)
        training = TrainingResult(policy, trainer.step, episodes, snapshots)
        evaluation = self._finalize(config, training, logger.metadata)
        run = Run(
            policy=evaluation.policy,
            front=evaluation.front,
            diagnosis=evaluation.diagnosis,
            episodes=episodes,
            steps=trainer.step,
            evaluation_steps=evaluation.step_count,
            seconds=logger.metadata.seconds,
            out=run_directory.display_path if run_directory else None,
            state=state,
            dropped_episodes=trainer.invalid_episodes.count,
            metrics=logger.get_metrics(),
        )
        if self.show_progress:
            print_status(summary.format_run_summary(run, config.env_factory.label, run_directory))
        return run

    def _create_trainer(self, config: RunConfig, checkpoint: StoredArrays | None) -> Trainer:
        arguments = (
            config.env_factory,
            config.spaces,
            config.agent_config,
            config.run_spec,
            config.schedule,
            config.seed,
            self.worker_count,
        )
        if not (self.run_directory and checkpoint):
            return Trainer(*arguments, initial_params=config.initial_params)
        with prefix_errors_with_path(self.run_directory.path / CHECKPOINT_FILENAME):
            trainer = Trainer(*arguments, checkpoint.arrays)
        checkpoint.arrays.clear()  # Otherwise the replay buffer would be in memory twice.
        return trainer

    @contextmanager
    def _open_displays(self, config: RunConfig, start_step: int) -> Iterator[list[Callback]]:
        contexts = []
        if self.show_progress:
            contexts.append(open_progress_display(start_step, config.steps))
        if self.use_tensorboard and self.run_directory:
            log_directory = self.run_directory.path / "tensorboard"
            objectives = config.spaces.objectives
            contexts.append(open_tensorboard_log(log_directory, objectives, start_step))
        with ExitStack() as stack:
            yield [stack.enter_context(context) for context in contexts]

    def _prepare_directory(
        self, config: RunConfig, trainer: Trainer, snapshots: SnapshotStore, is_resumed: bool
    ) -> None:
        """Call this only after the trainer has validated the environment and the step total."""
        if not (run_directory := self.run_directory):
            return
        if is_resumed:
            curve = finalization.load_validation(run_directory).curve
            returned_step = curve.selected_step if curve else trainer.step
            # Before the new total is stored, so that a kill cannot lose the old last policy.
            snapshots.restore(run_directory.load_settings()["steps"], returned_step)
            _update_settings(run_directory, config, trainer.step)
        self._request.save(run_directory)
        finalizer = Finalizer(config, self._request, self.worker_count, run_directory)
        if self.should_evaluate and not finalizer.has_stored_evaluation(config.steps):
            self._request.warn_of_missing_baselines()

    def _finalize(
        self, config: RunConfig, training: TrainingResult, metadata: CheckpointMetadata
    ) -> Evaluation:
        run_directory = self.run_directory
        saved_step = run_directory.load_policy_metadata().step if run_directory else 0
        if run_directory and saved_step > metadata.step:
            warnings.warn(
                f"Training stopped at step {metadata.step:,}, so {run_directory.path} keeps its "
                f"policy of step {saved_step:,}. The returned policy and front are not saved.",
                stacklevel=1,
            )
            run_directory = None
        if not self.should_evaluate:
            return Evaluation(training.policy, self._request.check_step_count)
        if self.show_progress:
            print_status("Measuring the front...")
        self._finalizer = Finalizer(config, self._request, self.worker_count, run_directory)
        evaluation = self._finalizer.evaluate(training, metadata)
        if run_directory and self.should_write_report and evaluation.front is not None:
            finalization.write_figure_and_report(run_directory, evaluation.front)
        return evaluation

    def _report_stop(self) -> str | None:
        """Print where the policy is saved, once. Without `show_progress`, return the message."""
        if self.run_directory and self._loop and not self._has_reported_stop:
            self._has_reported_stop = True
            with suppress(SteelyardError, OSError):
                message = summary.format_stop_message(self.run_directory, self._loop.trainer.step)
                if not self.show_progress:
                    return message
                print_status(message)
        return None


def _update_settings(run_directory: RunDirectory, config: RunConfig, step: int) -> None:
    record_env_change(run_directory, config.env_factory, step)
    if (settings := run_directory.load_settings())["steps"] != config.steps:
        run_directory.save_settings({**settings, "steps": config.steps})


def _check_no_dropped_episodes(trainer: Trainer) -> None:
    """Fail a run without a valid episode, if non-finite values are the reason."""
    if dropped_count := trainer.invalid_episodes.count:
        cause = trainer.invalid_episodes.first_error or "Make the environment's values finite."
        raise SteelyardError(
            f"No valid episode ended in {trainer.step:,} steps, and "
            f"{dropped_count:,} had a non-finite value. {cause}"
        )
