"""Runs the report's code blocks as the page shows them, from another working directory."""

import contextlib
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import steelyard
from steelyard import Objective
from steelyard.cli import main
from steelyard.storage.run_directory import RunDirectory
from tests.runs.small_runs import register_fake_agent, train_small_run  # noqa: F401

FORMAT_1_RUN = Path(__file__).parents[1] / "stored_runs" / "format-1-cn-calibrated-diverse"
# The bandit's actions earn (1, 0), (0, 1) and (0.7, 0.7) in each step, and its
# mean episode length is 1 + 0.8 + 0.8².
SPECS = [Objective("it's </script> $x$", unit="EUR"), Objective('"b" = \\n `c`')]


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """A run whose paths are relative to its working directory, and its terminal output."""
    project = tmp_path_factory.mktemp("it's a project")
    (project / "bandit.py").write_text("from tests.runs.small_runs import make_bandit")
    with contextlib.chdir(project), contextlib.redirect_stderr(io.StringIO()) as output:
        options = {"objectives": SPECS, "evaluate": True, "report": False, "progress": True}
        train_small_run("runs/first", "bandit.py:make_bandit", **options)
    return project / "runs" / "first", output.getvalue()


@pytest.fixture
def run_blocks(temporary_working_directory, capsys):
    """Runs each visible block, and returns its output and Python namespace by its id."""

    def run_block(language, code):
        namespace = {}
        if language == "python":
            exec(code, namespace)
        else:
            # The shell parses the command. It runs in this process, which knows the fake agent.
            script = f"steelyard() {{ printf '%s\\0' \"$@\"; }}\n{code}"
            arguments = subprocess.check_output(["sh", "-c", script], text=True).split("\0")[:-1]
            with pytest.raises(SystemExit) as exit_info:
                main(arguments)
            assert exit_info.value.code == 0, capsys.readouterr().err
        return capsys.readouterr().out, namespace

    def run_visible_blocks(page, selector="main"):
        return {
            block.evaluate("(pre) => pre.parentElement.id"): run_block(
                block.get_attribute("data-language"), block.inner_text()
            )
            for block in page.locator(f"{selector} pre:visible").all()
        }

    return run_visible_blocks


def test_the_blocks_confirm_and_control_the_selected_point(open_report, run_blocks, training):
    run_path, terminal_output = training
    page = open_report(run_path)
    step_count = re.search(r"Evaluation took ([\d,]+)", terminal_output)[1]
    assert f"Evaluation steps{step_count}\n" in page.text_content("#indicators")

    page.fill("#limit-0", "0,5")
    page.select_option("#probability-0", "0.75")
    page.fill("#limit-1", "-1")
    # The sliders select the balanced action, so the code must follow this choice instead.
    page.press("#point-selector", "End")
    results = run_blocks(page)
    output, namespace = results["python-code"]
    choice = namespace["choice"]
    assert choice.confirmed
    assert choice.totals == pytest.approx([2.44, 0], abs=0.1)
    assert choice.to_json()["at_least"] == {
        SPECS[0].name: {"value": 0.5, "probability": 0.75},
        SPECS[1].name: -1,
    }
    assert results["shell-code"][0] == output
    assert results["controller-code"][1]["choose_action"](np.zeros(2, np.float32)) == 0
    assert "next-command-0" in results

    page.click("#reset")
    page.fill("#limit-0", "2")
    mixture = run_blocks(page, "#mixture-code")["mixture-code"][1]["choice"]
    assert mixture.is_mixture and mixture.confirmed


def test_the_blocks_run_without_an_environment_that_has_no_name(
    open_report, run_blocks, training, tmp_path
):
    directory = RunDirectory(shutil.copytree(training[0], tmp_path / "unnamed"))
    directory.save_settings(directory.load_settings() | {"env": "<lambda>"})
    page = open_report(directory.path)
    results = run_blocks(page)
    assert results.keys() == {"python-code", "shell-code", "controller-code"}
    assert not results["python-code"][1]["choice"].confirmed
    assert page.is_visible("#missing-env")


def test_a_front_without_totals_is_confirmed_as_discounted_and_measured_again(
    open_report, run_blocks, tmp_path
):
    run_path = shutil.copytree(FORMAT_1_RUN, tmp_path / "old")
    page = open_report(run_path)
    assert page.text_content("#selection h2").endswith("returns discounted by γ = 0.9")
    values = [float(text.replace("−", "-")) for text in page.locator(".value").all_text_contents()]
    choice = run_blocks(page, "#python-code")["python-code"][1]["choice"]
    assert choice.episodes_played > 0
    assert choice.returns == pytest.approx(values, abs=0.05)
    run_blocks(page, "#evaluate-command-0")
    assert steelyard.load_run(run_path).front.totals is not None
