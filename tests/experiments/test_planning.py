import gymnasium
import pytest

from steelyard import CN, SteelyardError
from steelyard.experiments.compare import compare
from steelyard.experiments.planning import Task, plan_comparison


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agents": ["cnn"]}, "Did you mean 'cn'"),
        ({"agents": [CN(), "cn"]}, "agent labels .* are not unique"),
        ({"agents": {"a": "cn", "A": "mo"}}, "its own name"),
        ({"agents": ["cac", "rc-adp"]}, "Give gamma"),
        ({"agents": []}, "at least one agent"),
        ({"seeds": 0}, "seeds=0"),
        ({"seeds": 10**30}, "100,000 runs"),
        ({"seeds": [1, 1]}, "its own name"),
        ({"steps": -1}, "steps=-1"),
        ({"copies": 0}, "copies=0"),
        ({"jobs": 0}, "0 processes"),
        ({"statistic": "medium"}, "'median'"),
        ({"envs": gymnasium.Env()}, "never cloned"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_run(arguments, message, tmp_path):
    with pytest.raises(SteelyardError, match=message):
        compare(**{"envs": "fruit-tree-v0", "agents": "cn", **arguments}, out=tmp_path)
    assert not any(path.is_dir() for path in tmp_path.iterdir())


def test_an_output_directory_is_required():
    with pytest.raises(SteelyardError, match="path of a run directory"):
        compare("steelyard/DeepSeaTreasure-v0", "cn", out=None)


def test_a_task_overrides_the_defaults_for_every_agent_and_seed():
    envs = [Task("a/first", steps=10, copies=1), "second"]
    groups = plan_comparison(envs, ["cn", CN(batch_size=4)], [7], Task(None, 20, 0.5), 0)
    assert [(job.name, job.steps, job.gamma, job.copies) for [job] in groups.values()] == [
        ("a-first/cn/seed-7", 10, 0.5, 1),
        ("a-first/cn batch_size=4/seed-7", 10, 0.5, 1),
        ("second/cn/seed-7", 20, 0.5, None),
        ("second/cn batch_size=4/seed-7", 20, 0.5, None),
    ]
