"""Arithmetic on int32 counters, which can overflow in a long run."""

import jax.numpy as jnp
from jax import Array

MAX_COUNT = 2**31 - 1
"""The largest int32, and the largest value of `steps`."""


def add_saturating(count: Array, increment: int | Array) -> Array:
    """`min(count + increment, MAX_COUNT)`, without overflow, for `increment >= 0`."""
    return jnp.minimum(count, MAX_COUNT - increment) + increment
