"""Matrix products at full float32 precision."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def dot(left: ArrayLike, right: ArrayLike) -> Array:
    """`jnp.matmul` without TF32's 10-bit mantissas, which are the default on a GPU.

    A CPU always uses full precision, and requesting it makes matrix-vector products five times
    slower there.
    """
    return jnp.matmul(left, right, precision=None if jax.default_backend() == "cpu" else "highest")
