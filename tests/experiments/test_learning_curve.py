from steelyard.experiments.learning_curve import CURVE_FILENAME, LearningCurveRecorder
from steelyard.storage.run_directory import CheckpointMetadata
from steelyard.storage.serialization import save_json


def test_resuming_discards_points_after_the_checkpoint(tmp_path):
    rows = [[100, 1.0, 0.1, 2.0], [200, 4.0, 0.2, 2.0], [300, 7.0, 0.3, 2.0]]
    save_json(tmp_path / CURVE_FILENAME, {"rows": rows})
    recorder = LearningCurveRecorder(
        "any", 0, 10, tmp_path, CheckpointMetadata(step=200, seconds=4.0)
    )
    assert recorder.to_array().tolist() == [[100, 1, 0.1], [200, 2, 0.2]]
    assert recorder.subtract_overhead(5.0) == 3
