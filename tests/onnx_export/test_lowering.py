import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

from steelyard.onnx_export.lowering import convert_to_onnx

RNG = np.random.default_rng(0)
MATRIX = jnp.asarray(RNG.normal(size=(5, 6)), jnp.float32)
KERNEL = jnp.asarray(RNG.normal(size=(2, 2, 1, 3)), jnp.float32)


def convolve_and_pool(x):
    image = jnp.outer(x, x)[None, :, :, None]
    features = jax.lax.conv_general_dilated(
        image, KERNEL, (1, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )[0]
    return jax.lax.reduce_window(features, -jnp.inf, jax.lax.max, (2, 2, 1), (2, 1, 1), "VALID")


def run_scan(x):
    last, history = jax.lax.scan(lambda h, row: (jnp.tanh(h * row), h.sum()), x, MATRIX)
    return jnp.concatenate([last, history, jnp.ones(2)])


CASES = {
    "layers": lambda x: jax.nn.relu(MATRIX @ x) @ MATRIX * jax.lax.rsqrt(jnp.mean(x**2) + 1),
    "products": lambda x: jnp.einsum("ij,kj,k->ki", x.reshape(3, 2), x.reshape(3, 2), x[::2]),
    "masked_choice": lambda x: jnp.argmax(jnp.where((x < 0) | ~(x < 0).any(), x, -jnp.inf)),
    "constant_table": lambda x: MATRIX[jnp.argmin(MATRIX @ x)],
    "computed_table": lambda x: jnp.outer(x, x[:4])[:, jnp.argmax(x[:4])],
    "split_and_stack": lambda x: jnp.stack(jnp.split(x, 3)[::-1], axis=1) + x[1] + jnp.arange(3),
    "modulo_and_rounding": lambda x: (
        jnp.clip((x + 1) % 2 - 1, -0.5, 0.5) + jnp.round(x) + jax.nn.softmax(x)
    ),
    "integers": lambda x: jnp.stack(jnp.divmod(jnp.argmax(x), 4)),
    "signed_remainders": lambda x: jax.lax.rem((9 * x).astype(int), jnp.array([4, -3] * 3)),
    "ignores_input": lambda x: MATRIX.sum(axis=0),
    "pixels": convolve_and_pool,
    "scan": run_scan,
}


@pytest.mark.parametrize("name", CASES)
def test_the_model_computes_what_jax_does_for_any_batch(name):
    model = convert_to_onnx(lambda x: {"y": CASES[name](x)}, {"x": ((6,), np.float32)})
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    inputs = RNG.normal(size=(7, 6)).astype(np.float32)
    expected = np.asarray(jax.jit(jax.vmap(CASES[name]))(inputs))
    for batch_size in (1, 7):
        (actual,) = session.run(None, {"x": inputs[:batch_size]})
        np.testing.assert_allclose(actual, expected[:batch_size], atol=1e-5, rtol=1e-5, strict=True)


def test_constants_are_folded_and_broadcasts_cost_no_node():
    model = convert_to_onnx(lambda x: {"y": x * jnp.exp(MATRIX).sum(0)}, {"x": ((6,), np.float32)})
    assert [node.op_type for node in model.graph.node] == ["Mul", "Identity"]


def test_an_integer_remainder_does_not_use_the_float_only_operator():
    model = convert_to_onnx(lambda x: {"y": x % 3}, {"x": ((6,), np.int32)})
    assert "Mod" not in [node.op_type for node in model.graph.node]


def test_an_unknown_operation_is_named():
    with pytest.raises(NotImplementedError, match="sort"):
        convert_to_onnx(lambda x: {"y": jnp.sort(x)}, {"x": ((6,), np.float32)})
