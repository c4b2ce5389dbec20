"""Oubbati et al.'s task: navigate between reward cones, observing only distances to landmarks."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from msgspec import Meta

from steelyard.config import Count, Fraction, Options, Positive
from steelyard.envs.compiled import Outcome
from steelyard.envs.jax_env import JaxEnv

ARENA_SIZE = 80.0
LANDMARK_POSITIONS = np.array([[0, 0], [ARENA_SIZE, 0], [ARENA_SIZE / 2, ARENA_SIZE]], np.float32)
STEP_LENGTH = 2.0

Coordinate = Annotated[float, Meta(ge=0, le=ARENA_SIZE)]
Point = tuple[Coordinate, Coordinate]


class LandmarksState(NamedTuple):
    position: Array
    episode: Array


@dataclass(frozen=True, kw_only=True)
class Landmarks(Options, JaxEnv):
    """The action is a heading in radians. Leaving the arena ends the episode."""

    peaks: Annotated[tuple[Point, ...], Meta(min_length=1)] = ((20, 36), (40, 54), (60, 36))
    """The center of each objective's reward cone."""
    reach: Positive = 30.0
    """The radius of each cone: `th` in the paper."""
    start: Point = (40, 8)
    noise: Fraction = 0.02
    """The standard deviation of the relative error of each observed distance."""
    drift: Annotated[float, Meta(ge=-180, le=180)] = 0.0
    """The rotation of the peaks about the arena's center per episode, in degrees."""
    time_limit: Count = 60

    angular_actions = (0,)

    @property
    def objectives(self) -> tuple[str, ...]:
        return tuple(f"peak_{number}" for number in range(1, len(self.peaks) + 1))

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-np.inf, np.inf, (len(LANDMARK_POSITIONS),))

    @property
    def action_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-np.pi, np.pi, (1,))

    def reset(self, key: Array) -> tuple[LandmarksState, Array]:
        """The state before episode 0, which `reset_from` starts."""
        state = LandmarksState(jnp.array(self.start, jnp.float32), jnp.int32(-1))
        return state, self._get_observation(state.position, key)

    def reset_from(self, previous: LandmarksState, key: Array) -> tuple[LandmarksState, Array]:
        state = LandmarksState(jnp.array(self.start, jnp.float32), previous.episode + 1)
        return state, self._get_observation(state.position, key)

    def step(self, state: LandmarksState, action: Array, key: Array) -> Outcome:
        position = self.compute_next_position(state.position, action)
        return Outcome(
            state._replace(position=position),
            self._get_observation(position, key),
            self.compute_rewards(position, state.episode),
            ((position < 0) | (position > ARENA_SIZE)).any(),
        )

    def compute_next_position(self, position: Array, heading: Array) -> Array:
        return position + STEP_LENGTH * jnp.concatenate([jnp.cos(heading), jnp.sin(heading)])

    def get_peak_positions(self, episode: Array | int) -> Array:
        angle = jnp.deg2rad(self.drift * episode)
        rotation = jnp.array([[jnp.cos(angle), jnp.sin(angle)], [-jnp.sin(angle), jnp.cos(angle)]])
        return ARENA_SIZE / 2 + (
            (jnp.array(self.peaks) - ARENA_SIZE / 2)[:, :, None] * rotation
        ).sum(1)

    def compute_rewards(self, positions: Array | np.ndarray, episode: Array | int = 0) -> Array:
        """Eq. 24 (the paper's utilities), from positions (..., 2) to rewards (..., objectives)."""
        distances = jnp.linalg.norm(
            positions[..., None, :] - self.get_peak_positions(episode), axis=-1
        )
        return 2 * jnp.maximum(1 - distances / self.reach, 0)

    def render(self, state: LandmarksState) -> np.ndarray:
        """The maximum reward as brightness, the landmarks in white and the agent in red."""
        coordinates = np.linspace(0, ARENA_SIZE, 320, dtype=np.float32)
        points = np.stack(np.meshgrid(coordinates, coordinates[::-1]), axis=-1)
        max_reward = (
            np.asarray(self.compute_rewards(points, state.episode)).max(-1, keepdims=True) / 2
        )
        image = (np.array([20, 30, 60]) + max_reward * np.array([110, 200, 150])).astype(np.uint8)
        for landmark in LANDMARK_POSITIONS:
            image[np.linalg.norm(points - landmark, axis=-1) < 2] = 255
        image[np.linalg.norm(points - np.asarray(state.position), axis=-1) < 1.2] = (230, 50, 40)
        return image

    def _get_observation(self, position: Array, key: Array) -> Array:
        """Eq. 12."""
        distances = jnp.linalg.norm(LANDMARK_POSITIONS - position, axis=-1) / ARENA_SIZE
        return distances * (1 + self.noise * jax.random.normal(key, distances.shape))
