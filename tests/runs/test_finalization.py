import numpy as np
import pytest

import steelyard
from steelyard.envs.factory import EnvFactory
from steelyard.evaluation import calibration
from steelyard.evaluation.evaluator import Evaluator
from steelyard.runs import finalization, policy_selection
from steelyard.runs.evaluation_request import EvaluationRequest
from steelyard.storage.run_directory import RunDirectory
from steelyard.storage.snapshot_files import SnapshotFiles
from steelyard.training.trainer import Trainer
from tests.fakes import REWARDS, assert_same_arrays, replace_q_values
from tests.runs.small_runs import assert_same_policy, make_bandit, resume_small_run, train_small_run


def test_evaluation_budget_is_proportional_to_the_steps_taken():
    run = train_small_run(steps=10**6, callback=lambda _: True, evaluate=True)
    assert run.steps == 10_000
    assert 0.8 * run.steps < run.evaluation_steps <= 1.5 * run.steps
    assert run.front.evaluation_steps == run.evaluation_steps


def test_resume_finishes_an_interrupted_evaluation(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(finalization, "measure_front", lambda *_, **__: 1 / 0)
        train_small_run(tmp_path, evaluate=True)
    assert RunDirectory(tmp_path).load_front() is None
    resume_small_run(tmp_path, evaluate=True, report=False)
    assert (
        RunDirectory(tmp_path).load_front().to_json()
        == train_small_run(evaluate=True).front.to_json()
    )


def test_an_interrupted_run_has_the_same_evaluation(tmp_path, evaluated_run):
    train_small_run(tmp_path, callback=lambda progress: progress.step >= 500)
    run = resume_small_run(tmp_path, evaluate=True, report=False)
    assert run.diagnosis.curve.to_json() == evaluated_run.diagnosis.curve.to_json()
    assert run.evaluation_steps == evaluated_run.evaluation_steps


def test_a_better_snapshot_is_returned_while_the_checkpoint_stays_the_last(
    tmp_path, monkeypatch, uninterrupted_run
):
    get_policy = Trainer.get_policy

    def get_policy_that_collapses(trainer):
        return replace_q_values(get_policy(trainer), REWARDS if trainer.step == 500 else -REWARDS)

    monkeypatch.setattr(Trainer, "get_policy", get_policy_that_collapses)
    monkeypatch.setattr(policy_selection, "VALIDATION_FRACTION", 0.5)
    run = train_small_run(tmp_path, evaluate=True, report=False)
    assert run.diagnosis.curve.selected_step == 500
    assert "returned policy is that of step 500" in run.diagnosis.evidence[-1]
    assert_same_policy(steelyard.load(tmp_path), run.policy)
    assert [run.policy.act([0, 0], weights) for weights in np.eye(2)] == [0, 1]
    checkpoints = [RunDirectory(out).load_checkpoint() for out in (tmp_path, uninterrupted_run.out)]
    assert_same_arrays(*(checkpoint.arrays for checkpoint in checkpoints))

    resume_small_run(tmp_path, steps=10**6, callback=lambda _: True)
    assert SnapshotFiles(tmp_path).list_steps() == [500]


@pytest.mark.parametrize(("budget", "calibration_steps"), [(None, 100_000), (60_000, 20_000)])
def test_calibration_keeps_its_share_where_it_fits(
    uninterrupted_run, monkeypatch, budget, calibration_steps
):
    calls = []
    monkeypatch.setattr(calibration, "calibrate", lambda _, steps: calls.append(steps))
    run = uninterrupted_run
    training = policy_selection.TrainingResult(run.policy, 100_000, run.episodes, None)
    max_steps = EvaluationRequest(None, budget).get_budget(training.steps)
    with Evaluator(run.policy, EnvFactory(make_bandit), 0, max_steps=max_steps) as evaluator:
        evaluator.steps = 25_000 if budget is None else 5_000  # The checks and validation.
        policy_selection.calibrate_policy(evaluator, training)
    assert calls == [calibration_steps]
