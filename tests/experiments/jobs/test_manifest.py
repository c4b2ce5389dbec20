import functools

import gymnasium
import pytest

from steelyard import SteelyardError
from steelyard.envs.fingerprint import origins
from steelyard.experiments.jobs import manifest
from steelyard.experiments.jobs.job import Job
from steelyard.experiments.jobs.manifest import MANIFEST_FILENAME, describe_job, update_manifest
from steelyard.objectives import Objective

SECRET = "dummy-token-1234"


def connect(token):
    raise ConnectionError(f"token {token!r} has expired")


def create_run_directory(directory, job):
    (directory / job.name).mkdir()
    (directory / job.name / "run.json").touch()


def record_run(directory, job):
    update_manifest([job], directory)
    create_run_directory(directory, job)


@pytest.mark.parametrize("field", ["env", "weights", "measure"])
def test_a_changed_value_is_rejected_and_only_digests_are_stored_or_shown(field, tmp_path):
    def make_job(token):
        return Job("run", **{"env": "fruit-tree-v0", field: functools.partial(connect, token)})

    record_run(tmp_path, make_job(SECRET))
    assert update_manifest([make_job(SECRET)], tmp_path) == []
    with pytest.raises(SteelyardError, match=rf"\({field}.* was <digest") as exc_info:
        update_manifest([make_job(f"{SECRET}-new")], tmp_path)
    assert (
        SECRET
        not in f"{exc_info.value} {make_job(SECRET)} {(tmp_path / MANIFEST_FILENAME).read_text()}"
    )


@pytest.mark.parametrize(
    ("field", "make_value"),
    [
        ("env_kwargs", lambda token: {"token": token}),
        ("objectives", lambda token: [Objective("cost", info_key=token)]),
        ("baselines", lambda token: {"rule": functools.partial(connect, token)}),
    ],
)
def test_changed_task_settings_are_rejected_and_stored_as_digests(field, make_value, tmp_path):
    record_run(tmp_path, Job("run", "fruit-tree-v0", **{field: make_value(SECRET)}))
    assert (
        update_manifest([Job("run", "fruit-tree-v0", **{field: make_value(SECRET)})], tmp_path)
        == []
    )
    assert SECRET not in (tmp_path / MANIFEST_FILENAME).read_text()
    for value in (make_value(f"{SECRET}-new"), None):
        with pytest.raises(SteelyardError, match=f"{field} was <digest"):
            update_manifest([Job("run", "fruit-tree-v0", **{field: value})], tmp_path)


def test_an_edited_baseline_file_is_rejected(tmp_path):
    (script := tmp_path / "rule.py").write_text("def act(observation):\n    return 0\n")
    job = Job("run", "fruit-tree-v0", baselines={"rule": f"{script}:act"})
    record_run(tmp_path, job)
    script.write_text("def act(observation):\n    return 1\n")
    with pytest.raises(SteelyardError, match="baselines was <digest"):
        update_manifest([job], tmp_path)


def test_a_new_version_is_rejected_only_for_a_third_party_simulator(tmp_path, monkeypatch):
    job = Job("run", "fruit-tree-v0")
    record_run(tmp_path, job)
    monkeypatch.setattr(origins, "find_version", lambda package: "99")
    monkeypatch.setattr(manifest, "__version__", "99")
    upgraded = [text.split()[0] for text in update_manifest([job], tmp_path)]
    assert upgraded == ["gymnasium", "mo_gymnasium", "steelyard"]
    monkeypatch.setattr(manifest, "BUNDLED_PACKAGES", ("steelyard.", "gymnasium."))
    with pytest.raises(SteelyardError, match=r"mo_gymnasium was version .* and is now 99"):
        update_manifest([job], tmp_path)


def test_functions_are_distinguished_by_code_and_captured_values():
    def make_closure(depth):
        return lambda: gymnasium.make("fruit-tree-v0", depth=depth)

    def make_partial(depth):
        return functools.partial(gymnasium.make, "fruit-tree-v0", depth=depth)

    for make in (make_closure, make_partial):
        five, five_again, six = (describe_job(Job("a", make(depth))) for depth in (5, 5, 6))
        assert five == five_again != six
    assert describe_job(Job("a", lambda: make_closure(5)())) != describe_job(
        Job("a", lambda: make_closure(6)())
    )
