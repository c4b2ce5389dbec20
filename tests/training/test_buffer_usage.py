import jax
import numpy as np

from steelyard.training.buffer_usage import find_buffer_usage


def test_buffers_are_classified_as_written_read_only_or_unused():
    def update_buffers(buffers, scale):
        written, read, unused, returned, left, right = buffers
        return [written + scale * read, read, unused, returned, right, left], returned

    shape = jax.ShapeDtypeStruct((2,), np.float32)
    usage = find_buffer_usage(jax.jit(update_buffers), [shape] * 6, shape)
    assert usage == ([0, 4, 5], [1, 3])
