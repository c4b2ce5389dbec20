import resource

import numpy as np
import pytest

from steelyard import SteelyardError
from steelyard.storage import serialization
from steelyard.storage.atomic import write_atomically


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_atomically(path, bytes(2**23)),
        lambda path: serialization.save_safetensors(path, {}, {"large": np.ones(2**20)}),
    ],
)
def test_write_to_a_full_disk_keeps_the_old_file(tmp_path, write):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(SteelyardError, match="free space"):
            write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"
