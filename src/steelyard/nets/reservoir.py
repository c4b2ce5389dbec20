"""The fixed random layer of an echo state network. Equation numbers are Oubbati et al.'s."""

from dataclasses import dataclass
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from steelyard.config import NonNegative, Options

PositiveFraction = Annotated[float, Meta(gt=0, le=1)]
ReservoirSize = Annotated[int, Meta(ge=1, le=20_000)]


@dataclass(frozen=True, kw_only=True)
class ReservoirConfig(Options):
    size: ReservoirSize = 500
    """The number of units."""
    spectral_radius: NonNegative = 0.65
    connectivity: PositiveFraction = 0.3
    """The fraction of nonzero entries in the recurrent matrix. Ignored if `orthogonal`."""
    input_connectivity: PositiveFraction = 1.0
    """The fraction of nonzero entries in the input matrix."""
    input_scale: NonNegative = 1.0
    """Nonzero entries of the input matrix are uniform in [-input_scale, input_scale]."""
    bias_scale: NonNegative = 0.0
    """Biases are uniform in [-bias_scale, bias_scale]."""
    leak_rate: PositiveFraction = 1.0
    """The fraction of the state that each step replaces with the new activation."""
    orthogonal: bool = False
    """Use an orthogonal recurrent matrix. All directions decay equally, which maximizes memory."""


class Reservoir(eqx.Module):
    """A recurrent layer of leaky tanh units whose matrices are never trained."""

    input_matrix: Array
    recurrent_matrix: Array
    bias: Array
    leak_rate: Array

    def __init__(self, input_size: int, config: ReservoirConfig, key: Array) -> None:
        input_key, recurrent_key, bias_key, radius_key = jax.random.split(key, 4)
        size = config.size
        if config.orthogonal:
            recurrent = jax.random.orthogonal(recurrent_key, size)
        else:
            recurrent = _sample_sparse_uniform(recurrent_key, (size, size), config.connectivity)
            radius = _estimate_spectral_radius(recurrent, radius_key)
            # A small sparse matrix may be nilpotent, so that its spectral radius is 0.
            recurrent /= jnp.where(radius > 0, radius, 1.0)
        self.recurrent_matrix = config.spectral_radius * recurrent
        self.input_matrix = config.input_scale * _sample_sparse_uniform(
            input_key, (size, input_size), config.input_connectivity
        )
        self.bias = config.bias_scale * jax.random.uniform(bias_key, (size,), minval=-1)
        self.leak_rate = jnp.float32(config.leak_rate)

    @property
    def size(self) -> int:
        return self.bias.shape[0]

    def __call__(self, state: Array, input: Array) -> Array:
        """The next state, for one sample (eq. 13)."""
        activation = jnp.tanh(self.input_matrix @ input + self.recurrent_matrix @ state + self.bias)
        return state + self.leak_rate * (activation - state)


def _estimate_spectral_radius(matrix: Array, key: Array, iteration_count: int = 400) -> Array:
    """The geometric mean growth rate in power iteration, which is accurate to about 1%.

    An eigendecomposition is O(N³), and takes longer than a whole online run at the paper's size.
    """

    def multiply_vector(vector: Array, _: None) -> tuple[Array, Array]:
        product = matrix @ vector
        norm = jnp.linalg.norm(product)
        return product / jnp.where(norm > 0, norm, 1.0), norm

    initial_vector = jax.random.uniform(key, matrix.shape[:1])
    _, norms = jax.lax.scan(multiply_vector, initial_vector, length=iteration_count)
    return jnp.exp(jnp.log(norms[iteration_count // 4 :]).mean())


def _sample_sparse_uniform(key: Array, shape: tuple[int, int], connectivity: float) -> Array:
    # One sample gives both mask and value: conditioned on lying in [-1, 1], it is uniform there.
    samples = jax.random.uniform(key, shape, minval=-1) / connectivity
    return jnp.where(jnp.abs(samples) <= 1, samples, 0.0)
