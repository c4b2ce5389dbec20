import numpy as np
import pytest

from steelyard.storage import serialization


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
def test_unused_replay_rows_are_not_stored(tmp_path, dtype):
    buffers = np.zeros((16, 501, 333), dtype)
    buffers[:, :5] = np.random.default_rng(0).integers(1, 100, (16, 5, 333))
    buffers[-1, -1, -1] = 1
    arrays = {"buffers": buffers, "zeros": np.zeros(10**6, dtype), "signed": np.full(5000, -0.0)}
    serialization.save_safetensors(tmp_path / "arrays", {}, arrays)
    assert (tmp_path / "arrays").stat().st_size < buffers.nbytes / 40 + arrays["signed"].nbytes
    loaded = serialization.load_safetensors(tmp_path / "arrays")[1]
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
    assert np.signbit(loaded["signed"]).all()
