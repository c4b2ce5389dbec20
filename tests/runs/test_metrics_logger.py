import numpy as np

from steelyard.runs.checkpointing import Checkpointer
from steelyard.runs.metrics_logger import MetricsLogger
from steelyard.storage.csv_log import LogPosition
from steelyard.storage.metrics import MetricsLogFile
from steelyard.storage.run_directory import METRICS_FILENAME, RunDirectory
from steelyard.training import chunk_length
from tests.runs.small_runs import make_snapshot_callback, resume_small_run, train_small_run

EXPECTED_COLUMNS = {
    "step": [500, 752, 1000],
    "update_count": [200, 252, 248],
    "loss": [399.5, 625.5, 875.5],
}


def to_lists(columns):
    return {name: column.tolist() for name, column in columns.items()}


def test_means_are_weighted_by_update_count():
    logger = MetricsLogger(None, LogPosition(), {})
    for metrics in ({"loss": 1, "update_count": 3}, {}, {"loss": 5, "update_count": 1}):
        logger.accumulate_metrics(metrics)
    assert logger.finish_interval(10) == {"loss": 2, "update_count": 4}
    assert logger.finish_interval(20) == {}
    assert to_lists(logger.get_columns()) == {"step": [10], "update_count": [4], "loss": [2]}


def test_the_first_row_fixes_the_columns(tmp_path):
    log_file = MetricsLogFile(tmp_path / METRICS_FILENAME)
    for step, name in enumerate(["loss", "entropy"]):
        logger = MetricsLogger(log_file, log_file.position, {name: 3, "update_count": 2})
        assert logger.finish_interval(step) == {name: 1.5, "update_count": 2}
    columns = log_file.read(log_file.position)
    assert list(columns) == ["step", "update_count", "loss"]
    np.testing.assert_array_equal(columns["loss"], [1.5, np.nan])


def test_metrics_reach_the_callback_the_result_and_the_file(tmp_path, fake_metrics):
    reported = []
    run = train_small_run(tmp_path, callback=lambda progress: reported.append(progress.metrics))
    assert reported[:2] == [{}, {"loss": 399.5, "update_count": 200}]
    assert to_lists(run.metrics) == EXPECTED_COLUMNS
    assert to_lists(RunDirectory(tmp_path).load_metrics()) == EXPECTED_COLUMNS
    assert to_lists(train_small_run().metrics) == EXPECTED_COLUMNS


def test_resume_from_inside_a_report_interval_gives_the_same_rows(
    tmp_path, monkeypatch, fake_metrics
):
    def save_at_step_600(checkpointer):
        if checkpointer._trainer.step == 600:
            checkpointer.save()

    original, killed = tmp_path / "original", tmp_path / "killed"
    with monkeypatch.context() as patch:
        patch.setattr(chunk_length, "_TARGET_CHUNK_SECONDS", 0)  # One vector step per chunk.
        patch.setattr(Checkpointer, "save_if_due", save_at_step_600)
        train_small_run(original, callback=make_snapshot_callback(750, original, killed))
    assert RunDirectory(killed).load_policy_metadata().step == 600
    assert RunDirectory(killed).load_metrics()["step"].tolist() == [500, 752]
    assert to_lists(resume_small_run(killed).metrics) == EXPECTED_COLUMNS
    assert to_lists(RunDirectory(killed).load_metrics()) == EXPECTED_COLUMNS


def test_a_run_without_a_metrics_file_resumes_with_a_new_one(tmp_path, fake_metrics):
    train_small_run(tmp_path, callback=lambda progress: progress.step >= 500)
    (tmp_path / METRICS_FILENAME).unlink()
    assert to_lists(RunDirectory(tmp_path).load_metrics()) == {"step": [], "update_count": []}
    assert resume_small_run(tmp_path).metrics["step"].tolist() == [752, 1000]
    assert RunDirectory(tmp_path).load_metrics()["step"].tolist() == [752, 1000]
