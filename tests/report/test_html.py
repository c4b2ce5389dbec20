import pytest

from steelyard.errors import SteelyardError
from steelyard.objectives import Objective
from steelyard.report import write_report
from tests.synthetic_runs import make_sphere_front, write_run

OBJECTIVES = ("a", "b")


def test_an_overlay_never_replaces_a_runs_own_report(tmp_path):
    runs = [write_run(tmp_path / name, OBJECTIVES, make_sphere_front(OBJECTIVES)) for name in "xy"]
    assert write_report(runs[0]) == runs[0] / "report.html"
    own_report = (runs[0] / "report.html").read_bytes()
    assert len(own_report) < 10e6
    for arguments in [(runs,), (runs, runs[0]), (runs[1], runs[0])]:
        assert write_report(*arguments) == runs[0] / "overlay.html"
    assert (runs[0] / "report.html").read_bytes() == own_report


def test_a_run_with_no_episodes_shows_a_notice(tmp_path):
    page = write_report(
        [write_run(tmp_path / "run", OBJECTIVES, episodes=0)], tmp_path / "page.html"
    )
    assert "No training episode has ended" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("objective", "description"),
    [
        (Objective("c"), "maximize 'c'"),
        (Objective("b", direction="minimize"), "minimize 'b'"),
        (Objective("b", unit="kg"), r"maximize 'b \(kg\)'"),
    ],
)
def test_runs_with_different_objectives_are_rejected(tmp_path, objective, description):
    runs = [write_run(tmp_path / "x", OBJECTIVES), write_run(tmp_path / "y", ("a", objective))]
    with pytest.raises(SteelyardError, match=f"different objectives.*'b'.*{description}"):
        write_report(runs)


def test_a_report_never_replaces_a_file_of_the_run(tmp_path):
    run = write_run(tmp_path / "run", OBJECTIVES)
    with pytest.raises(SteelyardError, match=r"ending in \.html"):
        write_report([run], run / "run.json")
