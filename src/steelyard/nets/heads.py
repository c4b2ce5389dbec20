"""Network heads, which map features and objective weights to `sum(output_sizes)` outputs."""

from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from steelyard.nets.layers import Dense, FiLMTrunk, Initializer


class FiLMMLP(eqx.Module):
    """One weight-modulated trunk and one linear layer, shared by both groups of outputs."""

    trunk: FiLMTrunk
    output: Dense

    def __init__(
        self,
        input_size: int,
        objective_count: int,
        hidden_sizes: tuple[int, ...],
        output_sizes: tuple[int, int],
        initializer: Initializer,
    ) -> None:
        self.trunk = FiLMTrunk(input_size, objective_count, hidden_sizes, initializer)
        self.output = Dense(hidden_sizes[-1], sum(output_sizes), initializer, gain=0.1)

    def __call__(self, features: Array, weights: Array) -> Array:
        return self.output(self.trunk(features, weights))


class DuelingStreams(eqx.Module):
    """Separate value and advantage MLPs on the features and weights (Abels et al., 2019)."""

    streams: list[list[Dense]]

    def __init__(
        self,
        input_size: int,
        objective_count: int,
        hidden_sizes: tuple[int, ...],
        output_sizes: tuple[int, int],
        initializer: Initializer,
    ) -> None:
        layer_sizes = input_size + objective_count, *hidden_sizes
        self.streams = [
            [Dense(*sizes, initializer) for sizes in pairwise((*layer_sizes, output_size))]
            for output_size in output_sizes
        ]

    def __call__(self, features: Array, weights: Array) -> Array:
        weights = jnp.broadcast_to(weights, (*features.shape[:-1], weights.shape[-1]))
        outputs = []
        for *hidden_layers, output_layer in self.streams:
            x = jnp.concatenate([features, weights], -1)
            for layer in hidden_layers:
                x = jax.nn.leaky_relu(layer(x))
            outputs.append(output_layer(x))
        return jnp.concatenate(outputs, -1)
