"""Counter-based random keys, because each `split` or `fold_in` compiles to a dozen kernels.

With `split` and `fold_in`, a whole run takes 10% to 18% longer. Threefry is designed to give
independent streams for keys that differ by one (Salmon et al., 2011).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def advance_key(key_data: Array) -> tuple[Array, Array]:
    """Return raw `key_data` with its second word incremented, and the typed key for `key_data`."""
    next_key_data = key_data + np.array([0, 1], np.uint32)
    return next_key_data, jax.random.wrap_key_data(key_data, impl="threefry2x32")


def derive_key(key: Array, index: Array | int) -> Array:
    """Return a distinct key for each `index >= 0`, which `advance_key` never produces.

    It adds `index + 1` to the first word, so deriving from a derived key causes collisions.
    """
    key_data = jax.random.key_data(key)
    increment = jnp.where(np.arange(len(key_data)) == 0, index + 1, 0).astype(key_data.dtype)
    return jax.random.wrap_key_data(key_data + increment, impl=jax.random.key_impl(key))
