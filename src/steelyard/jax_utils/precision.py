"""Steelyard computes in 32 bits, also where the caller has enabled JAX's 64-bit mode."""

import functools
from collections.abc import Callable

import jax


def disable_x64[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` with `jax_enable_x64` off in the calling thread.

    Never apply it to code that calls a Gymnasium environment, which may need 64-bit JAX.
    """

    @functools.wraps(function)
    def call_without_x64(*arguments: P.args, **keywords: P.kwargs) -> T:
        if not jax.config.jax_enable_x64:
            return function(*arguments, **keywords)
        with jax.enable_x64(False):
            return function(*arguments, **keywords)

    return call_without_x64
