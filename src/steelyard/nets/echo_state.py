"""The echo state network in its general form (Oubbati et al., eqs. 1–4), for supervised use."""

from dataclasses import dataclass
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from steelyard.config import NonNegative
from steelyard.jax_utils.linalg import dot
from steelyard.nets.readout import LeastSquares
from steelyard.nets.reservoir import Reservoir, ReservoirConfig


@dataclass(frozen=True, kw_only=True)
class EchoStateConfig(ReservoirConfig):
    feedback_scale: NonNegative = 0.0
    """Entries of the output feedback matrix are uniform in [-feedback_scale, feedback_scale]."""
    direct_links: bool = False
    """Whether skip connections give the readout the input and the previous output."""
    tanh_output: bool = False
    """Whether the output activation is tanh instead of the identity."""


class EchoStateNetwork(eqx.Module):
    """A fixed reservoir with output feedback, and a linear readout that `fit` trains."""

    reservoir: Reservoir
    readout: Array
    config: EchoStateConfig = eqx.field(static=True)

    def __init__(
        self, input_size: int, output_size: int, config: EchoStateConfig, key: Array
    ) -> None:
        reservoir_key, feedback_key = jax.random.split(key)
        reservoir = Reservoir(input_size, config, reservoir_key)
        feedback_matrix = jax.random.uniform(feedback_key, (config.size, output_size), minval=-1)
        # The previous output is concatenated to the input, so one matrix multiplies both.
        input_matrix = jnp.hstack([reservoir.input_matrix, config.feedback_scale * feedback_matrix])
        self.reservoir = eqx.tree_at(lambda module: module.input_matrix, reservoir, input_matrix)
        feature_count = config.size + config.direct_links * (input_size + output_size)
        self.readout = jnp.zeros((feature_count, output_size))
        self.config = config

    def __call__(self, inputs: Array) -> Array:
        """The outputs for `inputs` (time, input_size), from a zero state (eqs. 1 and 2)."""

        def step(carry: tuple[Array, Array], input: Array) -> tuple[tuple[Array, Array], Array]:
            state, previous_output = carry
            state, features = self._step_reservoir(state, jnp.concatenate([input, previous_output]))
            output = dot(features, self.readout)
            output = jnp.tanh(output) if self.config.tanh_output else output
            return (state, output), output

        initial_carry = jnp.zeros(self.config.size), jnp.zeros(self.readout.shape[1])
        return jax.lax.scan(step, initial_carry, inputs)[1]

    def fit(self, inputs: Array, targets: Array, ridge: float = 1e-3, washout: int = 0) -> Self:
        """Return the network trained on one sequence with teacher forcing (eqs. 3 and 4).

        The regression excludes the first `washout` steps.
        """
        previous_targets = jnp.vstack([jnp.zeros_like(targets[:1]), targets[:-1]])
        # `scan` hashes its function, and a bound method of a module with arrays is unhashable.
        _, features = jax.lax.scan(
            lambda state, input: self._step_reservoir(state, input),
            jnp.zeros(self.config.size),
            jnp.hstack([inputs, previous_targets]),
        )
        if self.config.tanh_output:
            targets = jnp.arctanh(jnp.clip(targets, -1 + 1e-6, 1 - 1e-6))
        readout = LeastSquares.factorize(features[washout:], ridge).solve(targets[washout:])
        return eqx.tree_at(lambda network: network.readout, self, readout)

    def _step_reservoir(self, state: Array, input: Array) -> tuple[Array, Array]:
        """Return the next state and the readout's features."""
        state = self.reservoir(state, input)
        return state, jnp.concatenate([input, state]) if self.config.direct_links else state
