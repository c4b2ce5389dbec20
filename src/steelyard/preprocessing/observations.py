"""Observation preprocessing for one environment: resizing, frame stacking and reservoir features.

A *frame* is what the replay buffer stores for one step: the resized image, or the observation
concatenated with the reservoir state. A network's input is the normalized stack of recent frames.
"""

import math
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.jax_utils.linalg import dot
from steelyard.nets.reservoir import Reservoir, ReservoirConfig
from steelyard.preprocessing.running_statistics import Normalizer
from steelyard.specs import RunSpec


class ObservationPreprocessor(eqx.Module):
    """Its recurrent state is a flat vector of `memory_size`, all zeros when an episode starts.

    With a reservoir, that is the reservoir state and the previous action. With frame stacking, it
    is a flag that the episode has started, followed by the previous frames.
    """

    normalizer: Normalizer
    reservoir: Reservoir | None
    run_spec: RunSpec = eqx.field(static=True)
    frame_count: int = eqx.field(static=True)

    def __init__(
        self,
        run_spec: RunSpec,
        frame_count: int,
        image_size: int,
        reservoir_config: ReservoirConfig | None,
        key: Array,
    ) -> None:
        # Training-only fields are cleared, so that policies of different runs share compiled code.
        self.run_spec = replace(
            run_spec, steps=None, num_envs=1, has_external_weights=False, warm_start=None
        )
        self.frame_count = frame_count
        shape = run_spec.observation_shape
        self.reservoir = None
        if run_spec.has_image_observations:
            shape = (image_size, image_size, shape[2])
        elif reservoir_config is not None:
            input_size = shape[0] + run_spec.action_count + run_spec.action_size
            self.reservoir = Reservoir(input_size, reservoir_config, key)
            shape = (shape[0] + reservoir_config.size,)
        std = jnp.full(shape, 255 if run_spec.has_image_observations else 1, jnp.float32)
        self.normalizer = Normalizer(jnp.zeros(shape, jnp.float32), std)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.normalizer.mean.shape

    @property
    def memory_size(self) -> int:
        if self.reservoir is not None:
            return self.reservoir.size + self.run_spec.action_count + self.run_spec.action_size
        if self.frame_count == 1:
            return 0
        return 1 + (self.frame_count - 1) * math.prod(self.frame_shape)

    def make_frame(self, recurrent_state: Array, observation: Array) -> Array:
        if self.run_spec.has_image_observations:
            return _resize_image(observation, self.frame_shape)
        if self.reservoir is None:
            return observation
        state, previous_action = jnp.split(recurrent_state, [self.reservoir.size])
        normalized = self.normalizer(jnp.concatenate([observation, state]))[: len(observation)]
        # Memory capacity is highest in the nearly linear regime, so the input's norm must not grow
        # with the observation size.
        inputs = jnp.concatenate([normalized, previous_action]) / math.sqrt(len(observation))
        return jnp.concatenate([observation, self.reservoir(state, inputs)])

    def stack_frames(self, recurrent_state: Array, observation: Array) -> Array:
        """The last `frame_count` frames, not normalized, padded with the episode's first frame."""
        frame = self.make_frame(recurrent_state, observation)
        if self.frame_count == 1:
            return frame[None]
        has_started = recurrent_state[0] > 0
        previous_frames = recurrent_state[1:].reshape(-1, *self.frame_shape)
        return jnp.concatenate(
            [jnp.where(has_started, previous_frames, frame), frame[None]], dtype=jnp.float32
        )

    def update_recurrent_state(self, frame_stack: Array, action: Array) -> Array:
        """The recurrent state for the step after `action`."""
        if self.reservoir is not None:
            if self.run_spec.is_discrete:
                action = jax.nn.one_hot(action, self.run_spec.action_count, dtype=jnp.float32)
            return jnp.concatenate([frame_stack[-1, -self.reservoir.size :], action])
        if self.frame_count == 1:
            return jnp.zeros(0, jnp.float32)
        return jnp.concatenate([jnp.ones(1, jnp.float32), frame_stack[1:].ravel()])


def _resize_image(image: Array, shape: tuple[int, ...]) -> Array:
    """Area interpolation: each output pixel is the mean of the input area that it covers."""
    if image.shape == shape:
        return image
    (height, width, channels), size = image.shape, shape[0]
    # Integer overlaps keep the sums exact, so that JAX and ONNX runtimes round them identically.
    rows, columns = _compute_overlaps(height, size), _compute_overlaps(width, size)
    x = dot(rows, image.reshape(height, -1).astype(jnp.float32))
    x = dot(columns, x.reshape(size, width, channels))
    return jnp.floor(x / (rows[0].sum() * columns[0].sum()) + 0.5001).astype(jnp.uint8)


def _compute_overlaps(input_size: int, output_size: int) -> np.ndarray:
    """The overlap of each output pixel with each input pixel along one axis, in integer units."""
    output_starts = np.arange(output_size)[:, None] * input_size
    input_starts = np.arange(input_size) * output_size
    ends = np.minimum(output_starts + input_size, input_starts + output_size)
    overlaps = np.clip(ends - np.maximum(output_starts, input_starts), 0, None)
    return (overlaps // math.gcd(input_size, output_size)).astype(np.float32)
