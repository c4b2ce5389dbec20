import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

from steelyard.jax_utils.packing import PytreePacker


def repack_buffers(packer, buffers):
    return packer.pack(packer.unpack(buffers, jnp), jnp)


@settings(deadline=None)  # The first example includes compilation.
@given(arrays(np.float32, (2, 3)), arrays(np.int32, ()), arrays(bool, 3), arrays(np.uint8, 5))
def test_packing_preserves_every_bit(floats, count, flags, pixels):
    tree = [floats, count, flags, pixels, np.zeros((1, 0), bool)]
    packer = PytreePacker.from_tree(tree)
    buffers = jax.jit(repack_buffers, static_argnums=0)(packer, packer.pack(tree))

    assert len(buffers) == 2
    for actual, expected in zip(packer.unpack(buffers), tree, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert actual.tobytes() == expected.tobytes()
