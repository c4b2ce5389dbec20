"""Deep Sea Treasure (Vamplew et al., 2011): the value of a treasure grows with its distance."""

from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.envs.compiled import Outcome
from steelyard.envs.jax_env import JaxEnv
from steelyard.errors import make_unknown_name_error


class SeaMap(NamedTuple):
    """For each column, the deepest row of water and the treasure that lies there."""

    depths: tuple[int, ...]
    treasures: tuple[float, ...]
    start_column: int


_DEPTHS = (1, 2, 3, 4, 4, 4, 7, 7, 9, 10)
_CONVEX_TREASURES = (0.7, 8.2, 11.5, 14.0, 15.1, 16.1, 19.6, 20.3, 22.4, 23.7)
_CONCAVE_TREASURES = (1.0, 2.0, 3.0, 5.0, 8.0, 16.0, 24.0, 50.0, 74.0, 124.0)
_SEA_MAPS = {
    "convex": SeaMap((*_DEPTHS, 10), (*_CONVEX_TREASURES, 0.0), 0),
    "concave": SeaMap((*_DEPTHS, 10), (*_CONCAVE_TREASURES, 0.0), 0),
    "mirrored": SeaMap(_DEPTHS[::-1] + _DEPTHS, (0.0,) * 10 + _CONCAVE_TREASURES, 10),
}
_ACTION_OFFSETS = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]], np.int32)
"""Up, down, left and right, as (row, column) offsets."""
_CELL_PIXELS = 40


@dataclass(frozen=True)
class DeepSeaTreasure(JaxEnv):
    """The dynamics of MO-Gymnasium's `deep-sea-treasure-v0`. The state is (row, column)."""

    map: str = "convex"
    """One of "convex", "concave" and "mirrored" (concave, plus a half without treasure)."""

    time_limit = 100

    def __post_init__(self) -> None:
        if self.map not in _SEA_MAPS:
            raise make_unknown_name_error("map", self.map, _SEA_MAPS)

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("treasure", "time")

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(0.0, len(_SEA_MAPS[self.map].depths), (2,))

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(4)

    def reset(self, key: Array) -> tuple[Array, Array]:
        cell = jnp.array([0, _SEA_MAPS[self.map].start_column], jnp.int32)
        return cell, cell.astype(jnp.float32)

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        sea_map = _SEA_MAPS[self.map]
        depths = jnp.array(sea_map.depths)
        target = state + jnp.asarray(_ACTION_OFFSETS)[action]
        is_water = (
            (target.min() >= 0) & (target[1] < len(depths)) & (target[0] <= depths[target[1]])
        )
        cell = jnp.where(is_water, target, state)
        treasure = jnp.where(cell[0] == depths[cell[1]], jnp.array(sea_map.treasures)[cell[1]], 0.0)
        return Outcome(cell, cell.astype(jnp.float32), jnp.array([treasure, -1.0]), treasure > 0)

    def pareto_front(self, gamma: float) -> np.ndarray:
        """The discounted return of the shortest path to each treasure."""
        sea_map = _SEA_MAPS[self.map]
        columns = np.flatnonzero(sea_map.treasures)
        steps = np.take(sea_map.depths, columns) + columns - sea_map.start_column
        discounts = gamma ** np.arange(steps.max(), dtype=float)
        treasures = np.take(sea_map.treasures, columns) * discounts[steps - 1]
        return np.column_stack([treasures, -np.cumsum(discounts)[steps - 1]])

    def render(self, state: Array) -> np.ndarray:
        from PIL import Image, ImageDraw

        sea_map = _SEA_MAPS[self.map]
        size = len(sea_map.depths) * _CELL_PIXELS, (max(sea_map.depths) + 1) * _CELL_PIXELS
        image = Image.new("RGB", size, "#1d5f9e")
        draw = ImageDraw.Draw(image)

        def to_pixels(row: int, column: int, *corners: tuple[float, float]) -> list[float]:
            return ((np.array([column, row]) + corners) * _CELL_PIXELS).ravel().tolist()

        for column, (depth, treasure) in enumerate(
            zip(sea_map.depths, sea_map.treasures, strict=True)
        ):
            draw.rectangle(
                to_pixels(depth, column, (0, 1), (1, max(sea_map.depths) + 1)), "#4a3b30"
            )
            if treasure:
                draw.rounded_rectangle(
                    to_pixels(depth, column, (0.08, 0.4), (0.92, 1)), 4, "#f5c542"
                )
                x, y = to_pixels(depth, column, (0.5, 0.7))
                draw.text((x, y), f"{treasure:g}", "black", anchor="mm", font_size=14)
        row, column = np.asarray(state)
        draw.rectangle(to_pixels(row, column, (0.4, 0.02), (0.6, 0.2)), "white")
        draw.ellipse(to_pixels(row, column, (0.05, 0.15), (0.95, 0.55)), "white")
        return np.array(image)
