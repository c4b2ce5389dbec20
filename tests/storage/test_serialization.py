import tracemalloc

import numpy as np
import pytest
import safetensors.numpy

from steelyard import SteelyardError
from steelyard.storage import serialization


def test_safetensors_round_trip(tmp_path):
    arrays = {
        "scalar": np.float32(1.5),
        "empty": np.zeros((3, 0), bool),
        "strided": np.arange(6, dtype=np.uint32).reshape(2, 3).T,
    }
    serialization.save_safetensors(tmp_path / "arrays", {"name": "CO₂"}, arrays)
    data, loaded = serialization.load_safetensors(tmp_path / "arrays")
    assert data == {"name": "CO₂"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


def test_a_sparse_array_is_checked_before_it_is_allocated(tmp_path, monkeypatch):
    path = tmp_path / "arrays"
    serialization.save_safetensors(path, {}, {"zeros": np.zeros(10**6)})
    monkeypatch.setattr(serialization, "get_read_limit", lambda: 10**6)
    with pytest.raises(SteelyardError, match="more memory"):
        serialization.load_safetensors(path)
    path.write_bytes(path.read_bytes().replace(b"[1000000]", b"[1000001]"))
    with pytest.raises(SteelyardError, match="checksum"):
        serialization.load_safetensors(path)


def test_json_too_large_to_read_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "_MAX_JSON_BYTES", 200)
    serialization.save_json(tmp_path / "json", {"text": "old"})
    with pytest.raises(SteelyardError, match="can be read back"):
        serialization.save_json(tmp_path / "json", {"text": "x" * 200})
    assert serialization.load_json(tmp_path / "json") == {"text": "old"}


@pytest.mark.parametrize("used_bytes", [20_000_000, 19_000_000])
def test_saving_copies_no_array(tmp_path, used_bytes):
    frames = np.zeros(20_000_000, np.uint8)
    frames[:used_bytes] = 1
    tracemalloc.start()
    serialization.save_safetensors(tmp_path / "arrays", {}, {"frames": frames})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < frames.nbytes / 10
    assert np.array_equal(serialization.load_safetensors(tmp_path / "arrays")[1]["frames"], frames)


def test_a_newer_format_names_the_version_needed(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", 7)
        serialization.save_json(tmp_path / "json", {})
        serialization.save_safetensors(tmp_path / "arrays", {}, {"array": np.zeros(1)})
    for load, name in [
        (serialization.load_json, "json"),
        (serialization.load_safetensors, "arrays"),
    ]:
        with pytest.raises(SteelyardError, match="reads format 7"):
            load(tmp_path / name)


def test_another_programs_safetensors_file_is_refused(tmp_path):
    safetensors.numpy.save_file({"array": np.zeros(1)}, tmp_path / "model")
    with pytest.raises(SteelyardError, match="not written by Steelyard"):
        serialization.load_safetensors(tmp_path / "model")
