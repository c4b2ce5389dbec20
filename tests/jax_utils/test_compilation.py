import jax
import jax.numpy as jnp
import numpy as np
import pytest

from steelyard.jax_utils.compilation import (
    MIN_STEPS_TO_OPTIMIZE,
    get_cpu_compiler_options,
    jit,
)

requires_cpu = pytest.mark.skipif(
    "jax.default_backend() != 'cpu'", reason="Tests XLA's CPU backend."
)


def test_jit_uses_full_matmul_precision_on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    power = jit(lambda exponent, x: jax.numpy.linalg.matrix_power(x, exponent), static_argnums=0)
    matrix = np.eye(64, dtype=np.float32) * np.float32(1 + 2**-16)

    assert "HIGHEST" in power.lower(2, matrix).as_text()
    assert power(2, matrix)[0, 0] == 1 + 2**-15


@requires_cpu
@pytest.mark.parametrize("steps", [None, MIN_STEPS_TO_OPTIMIZE])
def test_xla_accepts_the_cpu_compiler_options(steps):
    options, lowered = get_cpu_compiler_options(steps), jax.jit(jnp.negative).lower(1.0)
    assert lowered.compile(options)(1.0) == -1
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_unknown_option"):
        lowered.compile(options | {"xla_unknown_option": 1})


@requires_cpu
def test_a_single_kernel_is_not_inlined():
    def sum_squares(x):
        return (x * x).sum() + 1

    vector = np.float32([1, 2, 3])
    compiled = jit(sum_squares, is_single_kernel=True).lower(vector).compile()
    calls = [line for line in compiled.as_text().splitlines() if " call(" in line]
    assert len(calls) == 1
    assert 'xla_cpu_small_call="true"' in calls[0]
    assert compiled(vector) == 15
