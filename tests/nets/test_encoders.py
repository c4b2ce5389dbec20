import jax
import jax.numpy as jnp
import numpy as np

from steelyard.nets.encoders import (
    PaperEncoder,
    PatchEncoder,
    PeriodicFeatures,
    encode_frame_stacks,
)
from steelyard.nets.layers import Initializer


def test_periodic_features_match_a_hand_calculation():
    features = jax.jit(PeriodicFeatures(input_size=2, periodic_input_size=1, periods=(2.0,)))(
        jnp.array([0.5, 9.0])
    )
    np.testing.assert_allclose(features, [0.5, 9, 0, -1], atol=1e-6)


def test_frame_stacks_are_ordered_oldest_first():
    stacks = encode_frame_stacks(
        PeriodicFeatures(1, 1, ()), np.float32([[[1], [2], [3]]]), frame_count=2
    )
    assert stacks.tolist() == [[[1, 2], [2, 3]]]


def test_paper_encoder_gives_4096_features_for_two_frames():
    def compute_features():
        encoder = PaperEncoder((48, 48, 3), Initializer(jax.random.key(0)))
        return encode_frame_stacks(encoder, jnp.zeros((5, 2, 48, 48, 3)), frame_count=2)

    assert jax.eval_shape(compute_features).shape == (5, 1, 4096)


def test_patch_encoder_equals_two_strided_convolutions():
    def apply_convolution(x, layer, kernel_size):
        kernel = layer.kernel.reshape(kernel_size, kernel_size, x.shape[-1], -1)
        axes = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(
            x, kernel, (kernel_size,) * 2, "VALID", dimension_numbers=axes
        )
        return jax.nn.relu(x + layer.bias)

    @jax.jit
    def compute_actual_and_expected(images):
        encoder = PatchEncoder((24, 24, 3), Initializer(jax.random.key(0)))
        x = apply_convolution(
            apply_convolution(images, encoder.patch_embedding, 4), encoder.patch_merging, 2
        )
        x = encoder.projection(x.reshape(2, -1))
        return encoder(images), jax.nn.relu(x) / jnp.sqrt((x**2).mean(-1, keepdims=True))

    images = np.random.default_rng(0).normal(size=(2, 24, 24, 3)).astype(np.float32)
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(*compute_actual_and_expected(images), atol=1e-3)
