"""JIT compilation of training code. On a CPU, compiling takes as long as a short run.

XLA's option and attribute names are not a stable API. Only this module contains them.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from steelyard.jax_utils.precision import disable_x64

MIN_STEPS_TO_OPTIMIZE = 50_000
"""The run length from which faster updates outweigh a slower compilation."""


class _Jitted32:
    """A jitted function that is traced and called in 32 bits, regardless of `jax_enable_x64`."""

    def __init__(self, jitted: Any) -> None:
        self._jitted = jitted
        self.lower = disable_x64(jitted.lower)
        self.eval_shape = disable_x64(jitted.eval_shape)

    @disable_x64
    def __call__(self, *arguments: Any) -> Any:
        return self._jitted(*arguments)


def jit(
    function: Callable[..., Any],
    steps: int | None = None,
    is_single_kernel: bool = False,
    **jit_options: Any,
) -> Any:
    """`jax.jit` in 32 bits, optimized for a run of `steps` steps. Initializes the backend.

    `is_single_kernel` asks XLA for one CPU kernel instead of many that it schedules across threads.
    Use it only for small computations that contain no scatter.
    """
    if jax.default_backend() != "cpu":
        return _Jitted32(jax.jit(_use_full_matmul_precision(function), **jit_options))
    compiler_options = get_cpu_compiler_options(steps)
    if is_single_kernel:
        function = _mark_as_small_call(function)
        # XLA ignores that mark if a matrix product is a library call.
        compiler_options |= {
            "xla_cpu_experimental_ynn_fusion_type": "",
            "xla_cpu_multi_thread_eigen": False,
        }
    return _Jitted32(jax.jit(function, compiler_options=compiler_options, **jit_options))


def lazy_jit(**jit_options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jit` as a decorator, which does not initialize the backend until the first call."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        get_jitted = functools.cache(lambda: jit(function, **jit_options))
        return functools.wraps(function)(lambda *arguments: get_jitted()(*arguments))

    return decorate


def get_cpu_compiler_options(steps: int | None) -> dict[str, Any]:
    """Return XLA's options for a run of `steps` steps; None counts as a short run.

    Matrix products are library calls, so XLA's default optimization level of 3 only compiles for
    longer.
    """
    if not steps or steps < MIN_STEPS_TO_OPTIMIZE:
        return {"xla_backend_optimization_level": 1}
    # XLA uses 512-bit vectors only if the CPU supports them.
    return {"xla_backend_optimization_level": 2, "xla_cpu_prefer_vector_width": 512}


def _mark_as_small_call(function: Callable[..., Any]) -> Callable[..., Any]:
    attributes = {"xla_cpu_small_call": "true", "inlineable": "false"}
    return lambda *arguments: set_xla_metadata(jax.jit(function)(*arguments), **attributes)


def _use_full_matmul_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """A GPU defaults to TF32's 10-bit mantissas, so a deployed policy would act differently."""

    @functools.wraps(function)
    def call_with_full_precision(*arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*arguments)

    return call_with_full_precision
