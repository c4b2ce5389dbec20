import jax
import numpy as np

from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.specs import RunSpec


def test_images_are_resized_to_area_means_and_the_first_frame_pads_the_stack():
    run_spec = RunSpec(observation_shape=(48, 72, 1), objective_count=2, gamma=0.9, action_count=2)
    preprocessor = ObservationPreprocessor(run_spec, 2, 24, None, None)

    @jax.jit
    def stack_two_steps(first_image, second_image):
        initial_state = np.zeros(preprocessor.memory_size, np.float32)
        first_stack = preprocessor.stack_frames(initial_state, first_image)
        recurrent_state = preprocessor.update_recurrent_state(first_stack, 0)
        return first_stack, preprocessor.stack_frames(recurrent_state, second_image)

    images = np.random.default_rng(0).integers(256, size=(2, 48, 72, 1), dtype=np.uint8)
    means = images.reshape(2, 24, 2, 24, 3, 1).mean((2, 4))
    first_stack, second_stack = stack_two_steps(*images)
    np.testing.assert_allclose(first_stack, means[[0, 0]], atol=0.501)
    np.testing.assert_allclose(second_stack, means, atol=0.501)
