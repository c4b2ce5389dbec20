"""The phases after training: validation, calibration, the front, the diagnosis and the report."""

import copy
import warnings
from typing import NamedTuple

from steelyard.evaluation.budget import BudgetExhaustedError
from steelyard.evaluation.evaluate import attach_sampler, measure_front
from steelyard.evaluation.evaluator import Evaluator
from steelyard.evaluation.validation_result import NO_SNAPSHOTS, ValidationResult
from steelyard.pareto.diagnosis import Diagnosis
from steelyard.pareto.front import Front
from steelyard.policy.policy import Policy
from steelyard.runs import policy_selection
from steelyard.runs.config import RunConfig
from steelyard.runs.diagnosis import diagnose_run, format_python_call
from steelyard.runs.evaluation_request import EvaluationRequest
from steelyard.runs.load import load
from steelyard.runs.policy_selection import TrainingResult
from steelyard.storage.atomic import replace_atomically
from steelyard.storage.errors import translate_read_errors
from steelyard.storage.run_directory import (
    FRONT_FIGURE_FILENAME,
    POLICY_FILENAME,
    REPORT_FILENAME,
    CheckpointMetadata,
    RunDirectory,
)

_VALIDATION_KEY = "validation"
"""In the data of a final policy."""


class Evaluation(NamedTuple):
    policy: Policy
    step_count: int
    front: Front | None = None
    diagnosis: Diagnosis | None = None


class Finalizer:
    """Evaluates a trained policy within one budget, reusing whatever is already stored."""

    def __init__(
        self,
        config: RunConfig,
        request: EvaluationRequest,
        worker_count: int | None,
        run_directory: RunDirectory | None,
    ) -> None:
        self.selected_policy: Policy | None = None
        """Set as soon as it is known, so that a later error can carry it."""
        self._config, self._request = config, request
        self._worker_count, self._run_directory = worker_count, run_directory

    def has_stored_evaluation(self, step: int) -> bool:
        """Whether the directory has the result that evaluating the policy of `step` would give."""
        return bool(
            self._run_directory
            and self._has_final_policy(step)
            and not self._request.has_new_baselines
            and self._run_directory.load_diagnosis()
        )

    def evaluate(self, training: TrainingResult, metadata: CheckpointMetadata) -> Evaluation:
        run_directory = self._run_directory
        if run_directory and self.has_stored_evaluation(training.steps):
            front = run_directory.load_front()
            assert front is not None
            policy, diagnosis = load(run_directory.path), run_directory.load_diagnosis()
            evaluation = Evaluation(policy, front.evaluation_steps, front, diagnosis)
        else:
            evaluation = self._measure(training, metadata)
        self.selected_policy = evaluation.policy
        if evaluation.front is None:
            return evaluation
        arguments = (evaluation.policy, self._config.env_factory, self._worker_count or 0)
        return evaluation._replace(front=attach_sampler(evaluation.front, *arguments))

    def _has_final_policy(self, step: int) -> bool:
        if not self._run_directory or self._request.has_new_budget:
            return False
        metadata = self._run_directory.load_policy_metadata()
        return metadata.is_final and metadata.step == step

    def _measure(self, training: TrainingResult, metadata: CheckpointMetadata) -> Evaluation:
        config, request = self._config, self._request
        with Evaluator(
            training.policy,
            config.env_factory,
            config.seed,
            workers=self._worker_count,
            max_steps=request.get_budget(training.steps),
        ) as evaluator:
            evaluator.steps += request.check_step_count
            validation = self._select_policy(evaluator, training, metadata)
            # Far below the default budget in a short run, which should not wait for evaluation.
            front_steps = max(training.steps * 3 // 4, policy_selection.MIN_FRONT_STEPS)
            try:
                front = measure_front(evaluator, budget=front_steps, baselines=request.controllers)
            except BudgetExhaustedError as error:
                warnings.warn(f"The run has no front. {error}", stacklevel=1)
                return Evaluation(evaluator.policy, evaluator.steps)
        diagnosis = diagnose_run(
            front, validation, training.steps, config.steps, request.missing_names
        )
        if self._run_directory:
            self._run_directory.save_front(front, diagnosis)
            next_command = self._run_directory.format_next_command(diagnosis)
        else:
            next_command = format_python_call(diagnosis)
        diagnosis = copy.replace(diagnosis, next_command=next_command)
        return Evaluation(evaluator.policy, evaluator.steps, front, diagnosis)

    def _select_policy(
        self, evaluator: Evaluator, training: TrainingResult, metadata: CheckpointMetadata
    ) -> ValidationResult:
        """Sets `evaluator.policy` to the validated and calibrated policy."""
        run_directory = self._run_directory
        if run_directory and self._has_final_policy(training.steps):
            self.selected_policy = evaluator.policy = load(run_directory.path)
            validation = load_validation(run_directory)
            # The budget includes the phases that an earlier process ran.
            calibration_step_count = run_directory.load_policy_metadata().calibration_step_count
            evaluator.steps += validation.step_count + calibration_step_count
            return validation

        initial_steps = evaluator.steps
        validation = policy_selection.validate_policy(evaluator, training)
        validation = copy.replace(validation, step_count=evaluator.steps - initial_steps)
        policy_selection.calibrate_policy(evaluator, training)
        self.selected_policy = evaluator.policy
        if run_directory:
            step_count = evaluator.steps - initial_steps - validation.step_count
            metadata = copy.replace(metadata, is_final=True, calibration_step_count=step_count)
            data, arrays = evaluator.policy.to_stored()
            data[_VALIDATION_KEY] = validation.to_json()
            run_directory.save_policy(metadata, data, arrays)
        return validation


def load_validation(run_directory: RunDirectory) -> ValidationResult:
    """The validation that selected the stored policy, if there was one."""
    is_final = run_directory.load_policy_metadata().is_final
    fields = run_directory.load_policy().data.get(_VALIDATION_KEY) if is_final else None
    with translate_read_errors(run_directory.path / POLICY_FILENAME):
        return NO_SNAPSHOTS if fields is None else ValidationResult.from_json(fields)


def write_figure_and_report(run_directory: RunDirectory, front: Front) -> None:
    """Write the front's figure and the report, unless they exist."""
    from steelyard.pareto.plotting import save_front_figure
    from steelyard.report import write_report

    if not (run_directory.path / FRONT_FIGURE_FILENAME).exists():
        with replace_atomically(run_directory.path / FRONT_FIGURE_FILENAME) as temporary_path:
            save_front_figure(front, temporary_path)
    if not (run_directory.path / REPORT_FILENAME).exists():
        write_report([run_directory.path], None)
