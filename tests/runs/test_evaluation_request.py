import shutil
import warnings

import pytest

from steelyard import SteelyardError
from steelyard.storage.run_directory import RunDirectory
from tests.fakes import GymnasiumBandit, JaxBandit
from tests.runs.small_runs import BANDIT, STEPS, resume_small_run, train_small_run

EVALUATED = {"evaluate": True, "report": False}


def choose_left(observation):
    return 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evaluation_budget": 0}, "evaluation_budget=0"),
        ({"evaluation_budget": "many"}, "evaluation_budget='many'"),
        ({"baselines": [choose_left]}, "dict"),
        ({"baselines": {"rule": lambda _: 1 / 0}}, "'rule'"),
        ({"baselines": {"rule": lambda _: 7}}, "'rule'"),
    ],
)
def test_bad_input_fails_before_training_and_leaves_no_directory(tmp_path, arguments, message):
    with pytest.raises(SteelyardError, match=message):
        train_small_run(tmp_path / "run", callback=pytest.fail, **arguments)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.filterwarnings("ignore:The baseline")
def test_the_budget_covers_every_step_and_every_report_agrees(tmp_path, capsys):
    env = GymnasiumBandit(BANDIT)
    options = {"baselines": {"left": choose_left}, "evaluation_budget": 300, "progress": True}
    run = train_small_run(tmp_path, env, copies=1, **options, **EVALUATED)
    assert 150 < env.steps - STEPS == run.evaluation_steps <= 300
    assert run.diagnosis.curve is None
    assert f"Evaluation took {run.evaluation_steps} more steps" in capsys.readouterr().err
    assert RunDirectory(tmp_path).load_front().evaluation_steps == run.evaluation_steps
    assert RunDirectory(tmp_path).load_settings()["evaluation_budget"] == 300


def test_a_budget_below_one_episode_keeps_the_policy():
    env = GymnasiumBandit(JaxBandit())
    with warnings.catch_warnings(action="ignore"):
        run = train_small_run(env=env, copies=1, evaluation_budget=2, evaluate=True)
    assert env.steps - STEPS == run.evaluation_steps <= 2
    assert run.policy.act([0, 0], [0, 1]) == 1


def test_resume_names_the_baselines_that_it_lacks(tmp_path, evaluated_run):
    out = shutil.copytree(evaluated_run.out, tmp_path / "run")
    baselines = {"left": f"{__name__}:choose_left"}
    run = resume_small_run(out, baselines=baselines, evaluation_budget=600, **EVALUATED)
    assert "left" in run.baselines
    assert not (out / "report.html").exists()
    assert run.diagnosis.next_command == (
        f"steelyard resume {out} --steps 4000 --baseline left={__name__}:choose_left "
        "--env FILE.py:FUNCTION"
    )
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert "left" in resume_small_run(out, **EVALUATED).baselines

    (out / "front.json").unlink()
    with pytest.warns(UserWarning, match=r"\['left'\] will not be measured"):
        run = resume_small_run(out, **EVALUATED)
    assert "not compared with 'left'" in repr(run.diagnosis)
    assert "--baseline left=" in run.diagnosis.next_command
    assert run.evaluation_steps <= 600
