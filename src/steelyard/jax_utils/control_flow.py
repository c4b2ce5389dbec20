"""Control flow that updates large states in place."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def cond_in_place[T](condition: Array, true_fn: Callable[[T], T], state: T) -> T:
    """`true_fn(state) if condition else state`, as a loop of zero or one iteration.

    XLA updates a loop's carry in place, whereas `lax.cond` copies it, replay buffer included.
    """
    return jax.lax.fori_loop(0, condition.astype(jnp.int32), lambda _, s: true_fn(s), state)
