"""Minecart (Abels et al., 2019): drive to a mine, load two kinds of ore, and sell them at the base.

The field is the unit square, with the base in the corner at the origin and y pointing down.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.envs.compiled import Outcome
from steelyard.envs.jax_env import JaxEnv

MINE, LEFT, RIGHT, ACCELERATE, BRAKE, IDLE = range(6)

FRAMES_PER_STEP = 4
FUEL_PER_STEP = np.array([-0.22, -0.02, -0.02, -0.12, -0.02, -0.02], np.float32)
ROTATION_DEGREES = 10
ACCELERATION = 0.0075
MIN_SPEED = 0.001
CAPACITY = 1.5
BASE_RADIUS = 0.15
MINE_RADIUS = 0.14
MINE_POSITIONS = np.array(
    [[0.16, 0.84], [0.5, 0.84], [0.84, 0.84], [0.84, 0.5], [0.84, 0.16]], np.float32
)
ORE_PER_FRAME = np.array([[0.2, 0], [0.15, 0.1], [0.2, 0.2], [0.1, 0.15], [0, 0.2]], np.float32)
ORE_NOISE = 0.05
_WALL_TOLERANCE = 1e-6

OBSERVATION_IMAGE_SIZE = 48
RENDER_IMAGE_SIZE = 480


class MinecartState(NamedTuple):
    position: Array
    speed: Array
    heading: Array
    """Integer degrees, clockwise from the x axis."""
    cargo: Array
    departed: Array


@dataclass(frozen=True)
class Minecart(JaxEnv):
    """The dynamics of MO-Gymnasium's `minecart-v0`. An episode ends on returning to the base."""

    noise: bool = True
    """Whether the amount mined varies."""
    pixels: bool = False
    """Whether to observe a 48 × 48 image instead of position, speed, heading and cargo."""

    time_limit = 1000

    @property
    def objectives(self) -> tuple[str, ...]:
        return ("ore_1", "ore_2", "fuel")

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        if self.pixels:
            shape = (OBSERVATION_IMAGE_SIZE, OBSERVATION_IMAGE_SIZE, 3)
            return gymnasium.spaces.Box(0, 255, shape, np.uint8)
        return gymnasium.spaces.Box(-1.0, 1.0, (7,))

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(6)

    def reset(self, key: Array) -> tuple[MinecartState, Array]:
        cart = MinecartState(
            jnp.zeros(2), jnp.zeros(()), jnp.int32(45), jnp.zeros(2), jnp.bool_(False)
        )
        return cart, self._get_observation(cart)

    def step(self, state: MinecartState, action: Array, key: Array) -> Outcome:
        shape = (FRAMES_PER_STEP, 2)
        ore_noise = ORE_NOISE * jax.random.normal(key, shape) if self.noise else jnp.zeros(shape)

        # As in MO-Gymnasium, the action is still applied in the frame after the cart returns to the
        # base. This affects only the final observation.
        def step_frame(
            carry: tuple[MinecartState, Array, Array], ore_noise: Array
        ) -> tuple[Any, None]:
            cart, has_returned, is_halted = carry
            controlled = _select_state(is_halted, cart, _apply_action(cart, action, ore_noise))
            cart = _select_state(has_returned, controlled, _move_cart(controlled))
            return (cart, _has_returned(cart), has_returned), None

        (cart, has_returned, _), _ = jax.lax.scan(
            step_frame, (state, jnp.bool_(False), jnp.bool_(False)), ore_noise
        )
        sold_ore = jnp.where(has_returned, cart.cargo, 0.0)
        cart = cart._replace(cargo=cart.cargo - sold_ore)
        reward = jnp.append(sold_ore, jnp.asarray(FUEL_PER_STEP)[action])
        return Outcome(cart, self._get_observation(cart), reward, has_returned)

    def render(self, state: MinecartState) -> np.ndarray:
        return np.array(_render_image(state, RENDER_IMAGE_SIZE))

    def _get_observation(self, cart: MinecartState) -> Array:
        if self.pixels:
            return _render_image(cart, OBSERVATION_IMAGE_SIZE)
        cargo_fraction = jnp.minimum(cart.cargo / CAPACITY, 1.0)
        return jnp.concatenate(
            [cart.position, cart.speed[None], _get_direction(cart)[::-1], cargo_fraction]
        )


def _apply_action(cart: MinecartState, action: Array, ore_noise: Array) -> MinecartState:
    rotation = jnp.where(
        action == RIGHT, ROTATION_DEGREES, jnp.where(action == LEFT, -ROTATION_DEGREES, 0)
    )
    speed = jnp.where(action == BRAKE, 0.0, cart.speed + ACCELERATION * (action == ACCELERATE))

    # The mines do not overlap, so the cart is in at most one.
    is_in_mine = jnp.sum((cart.position - MINE_POSITIONS) ** 2, axis=1) <= MINE_RADIUS**2
    is_mining = (action == MINE) & (cart.speed < MIN_SPEED) & is_in_mine.any()
    ore = jnp.maximum(jnp.sum(is_in_mine[:, None] * ORE_PER_FRAME, axis=0) + ore_noise, 0.0)
    free_capacity = jnp.maximum(CAPACITY - cart.cargo.sum(), 0.0)
    loaded_fraction = jnp.where(ore.sum() > free_capacity, free_capacity / ore.sum(), 1.0)
    cargo = cart.cargo + jnp.where(is_mining, loaded_fraction * ore, 0.0)
    return cart._replace(speed=speed, heading=cart.heading + rotation, cargo=cargo)


def _move_cart(cart: MinecartState) -> MinecartState:
    """One frame of motion. A wall cancels the normal velocity and rotates the cart along it."""
    position = cart.position
    is_moving = cart.speed >= MIN_SPEED
    velocity = is_moving * cart.speed * _get_direction(cart)

    is_blocked = jnp.where(velocity > 0, position == 1, position == 0)
    is_free = (position > 0) & (position < 1) & (jnp.abs(velocity) > MIN_SPEED)
    is_sliding = (is_blocked & is_free[::-1]).astype(jnp.int32)
    rotation = jnp.where(velocity[0] * velocity[1] > 0, ROTATION_DEGREES, -ROTATION_DEGREES)

    # Clipping the velocity, rather than subtracting positions, keeps the speed precise in float32.
    displacement = jnp.clip(velocity, -position, 1 - position)
    position = position + velocity
    # A cart that bounces off a wall often lands exactly on it again; ignore rounding errors there.
    position = jnp.where(
        position < _WALL_TOLERANCE, 0, jnp.where(position > 1 - _WALL_TOLERANCE, 1, position)
    )
    return cart._replace(
        position=position,
        speed=jnp.where(is_moving, jnp.linalg.norm(displacement), cart.speed),
        heading=(cart.heading + rotation * (is_sliding[0] - is_sliding[1])) % 360,
        departed=cart.departed | ~_is_in_base(position),
    )


def _get_direction(cart: MinecartState) -> Array:
    angle = cart.heading * (np.pi / 180)
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)])


def _is_in_base(position: Array) -> Array:
    return jnp.sum(position**2) < BASE_RADIUS**2


def _has_returned(cart: MinecartState) -> Array:
    return cart.departed & _is_in_base(cart.position)


def _select_state(
    condition: Array, if_true: MinecartState, if_false: MinecartState
) -> MinecartState:
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)


# Images use field coordinates, with a margin so that the whole cart is always visible.
_MARGIN = 0.22
_ORE_COLORS = np.array([[40, 130, 255], [110, 230, 40]], np.float32)


@partial(jax.jit, static_argnums=1)
def _render_image(cart: MinecartState, size: int) -> Array:
    """Blends each shape by its coverage of a pixel, so that sub-pixel changes are visible."""
    pixel_size = (1 + 2 * _MARGIN) / size
    pixel_centers = (np.arange(size, dtype=np.float32) + 0.5) * pixel_size - _MARGIN
    x, y = pixel_centers[None, :, None], pixel_centers[:, None, None]
    cos, sin = _get_direction(cart)
    right, down = x - cart.position[0], y - cart.position[1]
    longitudinal, lateral = right * cos + down * sin, down * cos - right * sin

    def compute_coverage(offset: Any, low: Any, high: Any) -> Array:
        overlap = jnp.minimum(offset + pixel_size / 2, high) - jnp.maximum(
            offset - pixel_size / 2, low
        )
        return jnp.maximum(overlap, 0.0) / pixel_size

    cargo_edges = -0.13 + 0.2 * cart.cargo / CAPACITY
    image = _render_background(x, y, pixel_size)
    for color, coverage in [
        (
            20.0,
            compute_coverage(longitudinal, -0.15, 0.15) * compute_coverage(lateral, -0.11, 0.11),
        ),
        (
            255.0,
            compute_coverage(longitudinal, 0.09, 0.17) * compute_coverage(lateral, -0.07, 0.07),
        ),
        (
            _ORE_COLORS[0],
            compute_coverage(longitudinal, -0.13, cargo_edges[0])
            * compute_coverage(lateral, -0.09, -0.005),
        ),
        (
            _ORE_COLORS[1],
            compute_coverage(longitudinal, -0.13, cargo_edges[1])
            * compute_coverage(lateral, 0.005, 0.09),
        ),
    ]:
        image = image + coverage * (color - image)
    return jnp.round(image).astype(jnp.uint8)


def _render_background(x: np.ndarray, y: np.ndarray, pixel_size: float) -> Any:
    """The field, the base and the mines, colored by their ore fractions. A constant under jit."""
    ore_fractions = ORE_PER_FRAME / ORE_PER_FRAME.sum(axis=1, keepdims=True)
    shapes: list[tuple[Any, Any]] = [
        (np.array([150, 150, 145]), np.maximum(abs(x - 0.5), abs(y - 0.5)) - 0.5),
        (np.array([215, 70, 60]), np.hypot(x, y) - BASE_RADIUS),
    ]
    for (mine_x, mine_y), color in zip(MINE_POSITIONS, ore_fractions @ _ORE_COLORS, strict=True):
        shapes.append((0.7 * color, np.hypot(x - mine_x, y - mine_y) - MINE_RADIUS))
    image: Any = np.array([125.0, 125.0, 120.0])
    for color, distance in shapes:
        image = image + np.clip(0.5 - distance / pixel_size, 0, 1) * (color - image)
    return image.astype(np.float32)
