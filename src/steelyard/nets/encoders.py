"""Encoders, which map one normalized frame to a feature vector."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from steelyard.nets.layers import Dense, Initializer, rms_norm_relu


class PeriodicFeatures(eqx.Module):
    """Concatenates the input with periodic functions of it, which separate nearby states.

    Triangle waves learn as well as sinusoids, and cost far less on a CPU.
    """

    input_size: int = eqx.field(static=True)
    periodic_input_size: int = eqx.field(static=True)
    """The number of leading input components that get periodic features."""
    periods: tuple[float, ...] = eqx.field(static=True)

    @property
    def output_size(self) -> int:
        return self.input_size + 2 * len(self.periods) * self.periodic_input_size

    def __call__(self, x: Array) -> Array:
        frequencies = 1 / np.array(self.periods, np.float32)
        inputs = x[..., : self.periodic_input_size]
        phases = [inputs * frequency + offset for frequency in frequencies for offset in (0, 0.25)]
        triangle_waves = [jnp.abs(4 * (phase - jnp.floor(phase)) - 2) - 1 for phase in phases]
        return jnp.concatenate([x, *triangle_waves], -1)


class PatchEncoder(eqx.Module):
    """A 4 × 4 and a 2 × 2 convolution, then a dense layer.

    Each stride equals its kernel size, so the convolutions are matrix products, which are fast
    on a CPU.
    """

    patch_embedding: Dense
    patch_merging: Dense
    projection: Dense

    def __init__(self, image_shape: tuple[int, ...], initializer: Initializer) -> None:
        height, width, channels = image_shape
        self.patch_embedding = Dense(16 * channels, 16, initializer)
        self.patch_merging = Dense(4 * 16, 32, initializer)
        self.projection = Dense(height // 8 * (width // 8) * 32, 64, initializer)

    @property
    def output_size(self) -> int:
        return len(self.projection.bias)

    def __call__(self, images: Array) -> Array:
        *batch_shape, height, width, channels = images.shape
        # Axes: image, block row, patch row, pixel row, block column, patch column, pixels.
        x = images.reshape(-1, height // 8, 2, 4, width // 8, 2, 4 * channels)
        x = x.transpose(0, 1, 4, 2, 5, 3, 6).reshape(-1, 16 * channels)
        x = jax.nn.relu(self.patch_embedding(x)).reshape(-1, 4 * 16)
        x = jax.nn.relu(self.patch_merging(x)).reshape(*batch_shape, len(self.projection.kernel))
        return rms_norm_relu(self.projection(x))


class PaperEncoder(eqx.Module):
    """The encoder of Abels et al. (2019): two max-pooled convolutions, then a 1 × 1 convolution."""

    convolutions: list[Dense]
    projection: Dense
    output_size: int = eqx.field(static=True)

    KERNEL_SIZES = (6, 5)

    def __init__(self, image_shape: tuple[int, ...], initializer: Initializer) -> None:
        spatial_shape, channels = np.array(image_shape[:2]), image_shape[2]
        self.convolutions = []
        for kernel_size, filter_count in zip(self.KERNEL_SIZES, (32, 48), strict=True):
            self.convolutions.append(Dense(kernel_size**2 * channels, filter_count, initializer))
            spatial_shape, channels = ((spatial_shape - kernel_size) // 2 + 1) // 2, filter_count
        self.projection = Dense(channels, 512, initializer)
        self.output_size = 512 * int(spatial_shape.prod())

    def __call__(self, images: Array) -> Array:
        x = images.reshape(-1, *images.shape[-3:])
        for kernel_size, layer in zip(self.KERNEL_SIZES, self.convolutions, strict=True):
            kernel = layer.kernel.reshape(kernel_size, kernel_size, x.shape[-1], -1)
            x = lax.conv_general_dilated(
                x, kernel, (2, 2), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = _apply_max_pooling(jax.nn.leaky_relu(x + layer.bias))
        return jax.nn.leaky_relu(self.projection(x)).reshape(*images.shape[:-3], self.output_size)


def _apply_max_pooling(x: Array) -> Array:
    batch_size, height, width, channels = x.shape
    cropped = x[:, : height // 2 * 2, : width // 2 * 2]
    return cropped.reshape(batch_size, height // 2, 2, width // 2, 2, channels).max((2, 4))


Encoder = PeriodicFeatures | PatchEncoder | PaperEncoder


def encode_frame_stacks(encoder: Encoder, frame_sequence: Array, frame_count: int) -> Array:
    """Encode each frame once, and concatenate the features of each window of `frame_count`.

    The result has shape (..., time - frame_count + 1, frame_count * encoder.output_size).
    """
    features = encoder(frame_sequence)
    stack_count = features.shape[-2] - frame_count + 1
    return jnp.concatenate([features[..., i : i + stack_count, :] for i in range(frame_count)], -1)
