"""The optimal return in Landmarks for an agent that observes its exact position."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from steelyard.envs.landmarks import ARENA_SIZE, STEP_LENGTH, Landmarks
from steelyard.jax_utils.precision import disable_x64

GRID_SPACING = 0.25
HEADING_COUNT = 64


@disable_x64
def compute_optimal_scalarized_returns(
    env: Landmarks, weights: ArrayLike, gamma: float = 1.0, episode: int = 0
) -> np.ndarray:
    """The highest w·return of one episode for each row of `weights`, by dynamic programming."""
    start = np.array(env.start)
    # An optimal path stays within two steps of the bounding box of the start and the peaks.
    points = np.vstack([env.get_peak_positions(episode), start])
    low = np.maximum(points.min(0) - 2 * STEP_LENGTH, 0)
    high = np.minimum(points.max(0) + 2 * STEP_LENGTH, ARENA_SIZE)
    cells_below, cells_above = (np.array([start - low, high - start]) / GRID_SPACING).astype(int)
    axes = [
        start[i] + GRID_SPACING * np.arange(-cells_below[i], cells_above[i] + 1) for i in range(2)
    ]
    rewards = np.asarray(
        env.compute_rewards(np.stack(np.meshgrid(*axes, indexing="ij"), -1), episode)
    )
    values = (
        _compute_optimal_values(rewards @ row, gamma, env.time_limit)
        for row in np.atleast_2d(np.asarray(weights, np.float32))
    )
    return np.array([np.asarray(value)[tuple(cells_below)] for value in values])


@partial(jax.jit, static_argnums=2)
def _compute_optimal_values(scalarized_reward: Array, gamma: float, steps: int) -> Array:
    """Backward induction. A heading offsets all cells equally: bilinear interpolation of shifts."""
    margin = int(STEP_LENGTH / GRID_SPACING) + 1
    angles = np.arange(HEADING_COUNT) * 2 * np.pi / HEADING_COUNT
    offsets = margin + STEP_LENGTH / GRID_SPACING * np.stack(
        [np.cos(angles), np.sin(angles)], axis=1
    )
    corners, fractions = np.floor(offsets).astype(np.int32), (offsets % 1).astype(np.float32)

    def apply_bellman_backup(_: int, value: Array) -> Array:
        targets = jnp.pad(scalarized_reward + gamma * value, margin)

        def maximize_over_heading(best: Array, offset: tuple[Any, Any]) -> tuple[Array, None]:
            corner, (x, y) = offset
            coefficients = {(0, 0): (1 - x) * (1 - y), (1, 0): x * (1 - y), (0, 1): (1 - x) * y}
            coefficients[1, 1] = x * y
            interpolated = sum(
                coefficient
                * jax.lax.dynamic_slice(targets, (corner[0] + i, corner[1] + j), best.shape)
                for (i, j), coefficient in coefficients.items()
            )
            return jnp.maximum(best, interpolated), None

        return jax.lax.scan(maximize_over_heading, jnp.zeros_like(value), (corners, fractions))[0]

    return jax.lax.fori_loop(0, steps, apply_bellman_backup, jnp.zeros_like(scalarized_reward))
