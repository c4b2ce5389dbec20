import json

import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.preferences.parsing import make_schedule
from steelyard.preferences.serialization import schedule_from_json
from tests.preferences.helpers import CSV_TEXT, OBJECTIVES, write_csv_file


def test_restored_schedules_are_bitwise_equal_without_their_file(tmp_path):
    path = write_csv_file(tmp_path, CSV_TEXT + "7000,1,3,7\n")
    schedules = [
        make_schedule(s, OBJECTIVES, 5) for s in (None, "sparse:9", "regular:3", "1,3,7", path)
    ]
    path.unlink()
    indices = np.arange(0, 9000, 37)
    for schedule in schedules:
        stored = schedule_from_json(json.loads(json.dumps(schedule.to_json())), OBJECTIVES, 5)
        assert np.array_equal(stored.get_weights(indices), schedule.get_weights(indices))


@pytest.mark.parametrize(
    "data", [{}, {"kind": "x"}, {"kind": "fixed", "steps": [0], "weights": [[2, -1, 0]]}]
)
def test_corrupt_schedules_are_rejected(data):
    with pytest.raises(SteelyardError, match="corrupt"):
        schedule_from_json(data, OBJECTIVES, 0)


def test_a_long_schedule_is_stored_as_arrays_and_verified_by_its_digest(tmp_path):
    text = "step,cost,wear\n" + "".join(f"{step},1,{step}\n" for step in range(200))
    schedule = make_schedule(write_csv_file(tmp_path, text), OBJECTIVES, 0)
    data, arrays = schedule.to_json(), schedule.to_arrays()
    assert data.keys() == {"kind", "row_count", "sha256"}
    restored = schedule_from_json(data, OBJECTIVES, 0, lambda: arrays)
    assert restored.get_weights([3]).tolist() == [[0.25, 0, 0.75]]
    with pytest.raises(SteelyardError, match="do not match the digest"):
        schedule_from_json(data, OBJECTIVES, 0, lambda: arrays | {"steps": 2 * arrays["steps"]})
