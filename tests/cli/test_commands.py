import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import steelyard
from steelyard.cli import main
from steelyard.objectives import specs_to_json
from steelyard.storage.run_directory import RunDirectory
from tests.fakes import FakeAgentConfig
from tests.pareto.selection.fakes import COST, GAIN, make_deterministic_front
from tests.runs.small_runs import SPECIAL_OBJECTIVE_NAMES, register_fake_agent, train_small_run  # noqa: F401
from tests.synthetic_runs import write_run

BANDIT_ENV = "tests.runs.small_runs:make_bandit"
TRAIN_FLAGS = [
    "--agent",
    FakeAgentConfig.name,
    "--steps",
    "1000",
    "--gamma",
    "0.5",
    "--copies",
    "4",
]


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty directory, and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")})

    def run_command(*argv):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in argv])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture(scope="module")
def run_path(tmp_path_factory):
    out = tmp_path_factory.mktemp("a run")
    return train_small_run(
        out, BANDIT_ENV, objectives=SPECIAL_OBJECTIVE_NAMES, evaluate=True, report=False
    ).out


@pytest.fixture(scope="module")
def cost_run_path(tmp_path_factory):
    specs = (GAIN, COST)
    front = make_deterministic_front([[1, 2], [3, 8]], specs)
    directory = RunDirectory(write_run(tmp_path_factory.mktemp("costs"), front.objectives, front))
    spaces = {"objectives": list(front.objectives), "objective_specs": specs_to_json(specs)}
    directory.save_settings(directory.load_settings() | {"spaces": spaces})
    return directory.path


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_help_imports_nothing_heavy():
    code = """
import atexit, runpy, sys
atexit.register(lambda: print({"jax", "numpy", "gymnasium", "rich"} & sys.modules.keys()))
sys.argv[1:] = ["--help"]
runpy.run_module("steelyard", run_name="__main__")
"""
    stdout = run_python(code).stdout
    assert "reproduce" in stdout
    assert stdout.endswith("set()\n")


@pytest.mark.parametrize("order", ["steelyard, gymnasium", "gymnasium, steelyard"])
def test_importing_registers_the_environments(order):
    code = f"import {order}; print(gymnasium.spec('steelyard/Minecart-v0').name)"
    assert run_python(code).stdout == "Minecart\n"


def test_every_public_name_exists():
    names = set(steelyard.__all__) - {"__version__"}
    assert {getattr(steelyard, name).__name__ for name in names} == names


def test_version(run_command):
    assert run_command("--version")[:2] == (0, f"steelyard {steelyard.__version__}\n")


def test_train_saves_to_a_new_directory_and_prints_next_commands(run_command):
    names = ["--objectives", SPECIAL_OBJECTIVE_NAMES[0], "--objectives", SPECIAL_OBJECTIVE_NAMES[1]]
    Path("rule.py").write_text("def act(observation):\n    return 0\n")
    flags = ["--baseline", "rule=rule.py:act", "--evaluation-budget", 5000, "--json"]
    status, out, err = run_command("train", BANDIT_ENV, *TRAIN_FLAGS, *names, *flags)
    result = json.loads(out)
    assert result["baselines"].keys() >= {"rule", "constant", "random"}
    assert result["evaluation_steps"] <= 5000
    assert result["diagnosis"]["next_command"].startswith("steelyard ")
    assert (status, result["steps"], result["front"]["objectives"]) == (
        0,
        1000,
        SPECIAL_OBJECTIVE_NAMES,
    )
    assert Path(result["out"]).parent == Path("runs")
    assert f"steelyard pick {result['out']} --env {BANDIT_ENV}" in err
    assert SPECIAL_OBJECTIVE_NAMES[1] in err


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["train", "steelyard/Minecar-v0"], "steelyard/Minecart-v0"),
        (["train", BANDIT_ENV, "--set", "hiden=8,8"], "'hidden'"),
        (["train", BANDIT_ENV, "--set", "batch_size=many"], "batch_size='many'"),
        (["train", BANDIT_ENV, "--set", "steps=5"], "--help"),
        (["train", BANDIT_ENV, "--set", "hidden"], "OPTION=VALUE"),
        (["resume", "nowhere"], "does not exist"),
        (["evaluate", "."], "run.json"),
        (["compare", BANDIT_ENV, "--out", "runs/x"], "--agent"),
        (["compare", "plan.toml", "--seeds", "2", "--out", "runs/x"], "Put them there"),
        (["reproduce", "rc-adp", "--size", "quick", "--out", "runs/x"], "dynamic-weights"),
    ],
)
def test_usage_errors_print_a_message_and_leave_no_files(run_command, argv, message):
    status, out, err = run_command(*argv)
    assert (status, out) == (1, "")
    assert message in err
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    "argv",
    [["resume"], ["evaluate"], ["pick", "--budget", "256"], ["animate", "--weights", "1,2"]],
)
def test_the_command_suggested_for_user_code_works(run_command, run_path, argv):
    status, _, err = run_command(*argv, run_path)
    (suggested,) = (line for line in err.splitlines() if line.startswith("  steelyard"))
    assert status == 1
    assert shlex.split(suggested) == ["steelyard", *argv, str(run_path), "--env", BANDIT_ENV]
    assert run_command(*shlex.split(suggested)[1:])[0] == 0


def test_pick_reads_names_that_look_like_syntax(run_command, run_path):
    request = [
        "--maximize",
        SPECIAL_OBJECTIVE_NAMES[1],
        "--at-least",
        f"{SPECIAL_OBJECTIVE_NAMES[0]}=0.5",
        "--json",
    ]
    for flags, confirmed in [(["--no-confirm"], False), (["--env", BANDIT_ENV], True)]:
        choice = json.loads(run_command("pick", run_path, *request, *flags)[1])
        assert (choice["maximize"], choice["at_least"]) == (
            [0, 1],
            {SPECIAL_OBJECTIVE_NAMES[0]: 0.5},
        )
        assert choice["confirmed"] is confirmed
        assert choice["totals"][0] >= 0.5


def test_evaluate_prints_only_json_and_gives_a_stopped_run_its_front(run_command, tmp_path):
    stopped = train_small_run(tmp_path / "stopped", callback=lambda _: True).out
    env = "tests.runs.small_runs:PrintingBandit"
    _, out, err = run_command("evaluate", stopped, "--env", env, "--episodes", 1, "--json")
    assert "hello" in err
    assert json.loads(out)["front"] == RunDirectory(stopped).load_front().to_json()


def test_report_check_and_agents(run_command, run_path):
    assert run_command("report", run_path, "--out", "page.html")[1] == "Wrote page.html\n"
    assert "steelyard train" in run_command("check", "tests.runs.small_runs:PrintingBandit")[1]
    assert "rc-adp" in run_command("agents")[1]
    assert "batch_size" in run_command("agents", "cn")[1]


def test_control_characters_in_a_message_are_escaped(run_command):
    assert "\\x1b[2J" in run_command("resume", "\x1b[2J")[2]


def test_the_compilation_cache_respects_the_environment_variable(run_command, tmp_path):
    os.environ["JAX_COMPILATION_CACHE_DIR"] = "mine"
    run_command("agents", "cn")
    assert os.environ.pop("JAX_COMPILATION_CACHE_DIR") == "mine"
    run_command("agents", "cn")
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "cache/steelyard/jax")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--minimize cost --maximize gain=3 --at-most cost=9@0.9",
            {
                "maximize": [0.75, 0],
                "minimize": [0, 0.25],
                "at_most": {"cost": {"value": 9, "probability": 0.9}},
            },
        ),
        ("--target 1,2 --discounted", {"target": {"gain": 1, "cost": 2}, "discounted": True}),
        ("--weights gain=1", {"weights": [1, 0]}),
    ],
)
def test_pick_flags_reach_the_request(run_command, cost_run_path, flags, expected):
    out = run_command("pick", cost_run_path, *flags.split(), "--no-confirm", "--json")[1]
    assert {key: json.loads(out)[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--at-least cost=1", "--at-most"), ("--max-min gain --max-min cost=2", "all minimized")],
)
def test_pick_validates_before_it_needs_the_environment(run_command, cost_run_path, flags, message):
    status, _, err = run_command("pick", cost_run_path, *flags.split())
    assert status == 1
    assert message in err


def test_evaluate_takes_a_baseline_and_keeps_its_budget(run_command, run_path):
    Path("rules.py").write_text("def act(observation):\n    return 0\n")
    flags = ["--env", BANDIT_ENV, "--baseline", "rule=rules.py:act", "--budget", 3000, "--json"]
    front = json.loads(run_command("evaluate", run_path, *flags)[1])["front"]
    assert "rule" in [baseline["name"] for baseline in front["baselines"]]
    assert front["evaluation_steps"] <= 3000
