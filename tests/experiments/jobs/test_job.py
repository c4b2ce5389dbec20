from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.experiments.jobs.job import Job


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("./\\a: "))
def test_no_job_name_escapes_the_output_directory(tmp_path_factory, name):
    out = tmp_path_factory.getbasetemp()
    assert out in Job(name, "any").get_directory(out).resolve().parents


def test_input_file_paths_expand_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "weights.csv").touch()
    job = Job("run", "cart", weights="~/weights.csv")
    assert job.find_input_files() == {"weights": tmp_path / "weights.csv"}
