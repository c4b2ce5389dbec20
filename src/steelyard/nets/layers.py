"""Layers that operate on the last axis of an array with any batch shape."""

from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from steelyard.jax_utils.keys import derive_key


class Initializer:
    """Samples Glorot-uniform kernels, each from a new key."""

    def __init__(self, key: Array) -> None:
        self._key, self._kernel_count = key, 0

    def sample_kernel(self, input_size: int, output_size: int) -> Array:
        self._kernel_count += 1
        bound = np.sqrt(6 / (input_size + output_size))
        key = derive_key(self._key, self._kernel_count)
        return jax.random.uniform(key, (input_size, output_size), jnp.float32, -bound, bound)


class Dense(eqx.Module):
    kernel: Array
    bias: Array

    def __init__(
        self, input_size: int, output_size: int, initializer: Initializer, gain: float = 1
    ) -> None:
        self.kernel = gain * initializer.sample_kernel(input_size, output_size)
        self.bias = jnp.zeros(output_size, jnp.float32)

    def __call__(self, x: Array) -> Array:
        # On a CPU a 2-D product is much faster than a batched one, especially in the backward pass.
        outputs = _flatten_batch(x) @ self.kernel + self.bias
        return outputs.reshape(*x.shape[:-1], len(self.bias))


@jax.custom_vjp
def rms_norm_relu(x: Array) -> Array:
    """`relu(x) / rms(x)`, which keeps bootstrapped values stable even at high learning rates."""
    return _rms_norm_relu_forward(x)[0]


def _rms_norm_relu_forward(x: Array) -> tuple[Array, tuple[Array, Array]]:
    inverse_rms = lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
    return jnp.maximum(x, 0) * inverse_rms, (x, inverse_rms)


def _rms_norm_relu_backward(residuals: tuple[Array, Array], cotangent: Array) -> tuple[Array]:
    x, inverse_rms = residuals
    # Selecting after the product keeps XLA from lowering this mean to many slow one-row dots.
    projection = jnp.where(x > 0, cotangent * x, 0).mean(-1, keepdims=True)
    return (inverse_rms * (jnp.where(x > 0, cotangent, 0) - x * (inverse_rms**2 * projection)),)


rms_norm_relu.defvjp(_rms_norm_relu_forward, _rms_norm_relu_backward)


class FiLMTrunk(eqx.Module):
    """Hidden layers, with the first scaled elementwise by an affine function of `weights`.

    This is feature-wise linear modulation (Perez et al., 2018) without the shift.
    """

    layers: list[Dense]
    gate: Dense

    def __init__(
        self,
        input_size: int,
        objective_count: int,
        hidden_sizes: tuple[int, ...],
        initializer: Initializer,
    ) -> None:
        first_layer, *other_layers = (
            Dense(*sizes, initializer) for sizes in pairwise((input_size, *hidden_sizes))
        )
        # With a zero bias, the output for an all-zero observation would not depend on `weights`.
        bias = jnp.linspace(-0.3, 0.3, hidden_sizes[0], dtype=jnp.float32)
        self.layers = [eqx.tree_at(lambda layer: layer.bias, first_layer, bias), *other_layers]
        gain = np.sqrt(hidden_sizes[0] / 6)
        self.gate = Dense(objective_count, hidden_sizes[0], initializer, gain)

    def __call__(self, features: Array, weights: Array) -> Array:
        first_layer, *other_layers = self.layers
        batch_shape = features.shape[:-1]
        scale = jnp.broadcast_to(1 + self.gate(weights), (*batch_shape, len(first_layer.bias)))
        # Stay 2-D throughout; otherwise XLA computes each layer's gradient once for each shape.
        x = rms_norm_relu(first_layer(_flatten_batch(features))) * _flatten_batch(scale)
        for layer in other_layers:
            x = rms_norm_relu(layer(x))
        return x.reshape(*batch_shape, x.shape[-1])


def _flatten_batch(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])
