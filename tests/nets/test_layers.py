import jax
import jax.numpy as jnp
import numpy as np

from steelyard.nets.layers import rms_norm_relu


def test_custom_vjp_matches_automatic_differentiation():
    x, cotangent = np.float32(np.random.default_rng(0).normal(size=(2, 3, 8)))

    def compute_reference(x):
        return jax.nn.relu(x) / jnp.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)

    (actual, actual_vjp), (expected, expected_vjp) = (
        jax.vjp(f, x) for f in (rms_norm_relu, compute_reference)
    )
    np.testing.assert_allclose(
        [actual, *actual_vjp(cotangent)], [expected, *expected_vjp(cotangent)], atol=1e-5
    )
