"""Continuous actions in [-1, 1], some components of which may be periodic."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_COORDINATE_ASCENT_PASSES = 3
_EPSILON = 1e-30


@dataclass(frozen=True)
class NormalizedActionSpace:
    size: int
    angle_indices: tuple[int, ...]
    """The components that are angles, in units of π."""

    @property
    def is_angle(self) -> np.ndarray:
        return np.isin(np.arange(self.size), self.angle_indices)

    def encode_action(self, action: Array) -> Array:
        """Return two zero-mean features for each component.

        They are an angle's sine and cosine, or else the Legendre polynomials of degree 1 and 2.
        """
        odd = jnp.where(self.is_angle, jnp.sin(jnp.pi * action), action)
        even = jnp.where(self.is_angle, jnp.cos(jnp.pi * action), 1.5 * action**2 - 0.5)
        return jnp.concatenate([odd, even], axis=-1)

    def project_action(self, action: Array) -> Array:
        """Wrap the angles, and clip the other components, to [-1, 1]."""
        wrapped = action - 2 * jnp.floor((action + 1) / 2)
        return jnp.clip(jnp.where(self.is_angle, wrapped, action), -1, 1)

    def find_best_action(self, value_fn: Callable[[Array], Array]) -> Array:
        """Maximize `value_fn` by coordinate ascent on a grid, with parabolic interpolation.

        Two adjacent grid points that tie both put the vertex at their midpoint, so the result is
        continuous across that tie.
        """
        # The value is nearly a cosine of an angle, but may have narrow peaks in other components.
        resolution = 4 if self.is_angle.all() else 16
        padded_grid = np.arange(-resolution - 1, resolution + 2, dtype=np.float32) / resolution
        grid = padded_grid[1:-1]
        pass_count = 1 if self.size == 1 else _COORDINATE_ASCENT_PASSES
        component_masks = np.tile(np.eye(self.size, dtype=bool), (pass_count, 1))

        def optimize_component(action: Array, component_mask: Array) -> tuple[Array, None]:
            values = jax.vmap(value_fn)(jnp.where(component_mask, padded_grid[:, None], action))
            rise, fall = values[1:-1] - values[:-2], values[1:-1] - values[2:]
            vertices = grid + (rise - fall) / (2 * resolution * (abs(rise) + abs(fall)) + _EPSILON)
            # An untrained critic values every action at 0. Break that tie toward action 0.
            best_index = jnp.argmax(values[1:-1] - _EPSILON * abs(grid))
            best_vertex = (jax.nn.one_hot(best_index, len(grid)) * vertices).sum()
            return self.project_action(jnp.where(component_mask, best_vertex, action)), None

        initial_action = jnp.zeros(self.size, jnp.float32)
        return jax.lax.scan(optimize_component, initial_action, jnp.asarray(component_masks))[0]
