import shlex

import pytest

from steelyard.report.commands import (
    encode_code_fragments,
    make_portable_command,
    resolve_code_reference,
)
from steelyard.storage.run_directory import RunDirectory
from tests.synthetic_runs import write_run


@pytest.fixture
def project(tmp_path):
    (tmp_path / "package").mkdir()
    for name in ("boiler.py", "package/rules.py"):
        (tmp_path / name).write_text("raise AssertionError('the report imported this file')")
    return tmp_path


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("boiler.py:make", "{}/boiler.py:make"),
        ("package/rules.py:rule", "{}/package/rules.py:rule"),
        ("boiler:make", "{}/boiler.py:make"),
        ("installed.module:make", "installed.module:make"),
        ("package.rules:rule", None),
        ("moved.py:make", None),
        ("FILE.py:FUNCTION", None),
    ],
)
def test_code_is_found_above_the_run_or_in_the_working_directory(
    project, monkeypatch, reference, expected
):
    expected = expected and expected.format(project)
    assert resolve_code_reference(reference, project / "runs" / "first") == expected
    monkeypatch.chdir(project)
    assert resolve_code_reference(reference, project.parent / "elsewhere") == expected


def test_a_command_separates_the_options_whose_values_are_unknown(project):
    path = write_run(
        project / "run",
        ("a", "b"),
        env="boiler.py:make",
        env_factory={"kwarg_digests": {"api_key": "0123"}},
        baselines={"my rule": "package/rules.py:rule", "other": "<lambda>"},
    )
    directory = RunDirectory(path)
    command = make_portable_command(directory, directory.format_resume_command())
    assert shlex.split(command.text)[2:] == [
        str(path),
        *("--baseline", f"my rule={project}/package/rules.py:rule"),
        *("--env", f"{project}/boiler.py:make"),
    ]
    assert command.missing_options == [
        "--baseline other=FILE.py:FUNCTION",
        "--env-kwarg api_key=VALUE",
    ]
    assert encode_code_fragments(directory, True)["pythonPickArguments"] == ["confirm=False"]
