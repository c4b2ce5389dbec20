import numpy as np

from steelyard.preprocessing.pipeline import PreprocessingPipeline
from tests.agents.helpers import KEY, jit_method, make_run_spec, make_transition

NUM_ENVS = 2


def run_pipeline(observations, rewards=None):
    """The state after each vector step. Normalization freezes at the 40th."""
    run_spec = make_run_spec(observation_shape=observations[0].shape, num_envs=NUM_ENVS, steps=160)
    pipeline = PreprocessingPipeline(
        run_spec=run_spec,
        frame_count=1,
        image_size=24,
        reservoir_size=None,
        should_normalize=True,
        warmup_steps=1,
        freeze_progress=0.5,
    )
    states = [jit_method(pipeline, "init")(KEY)]
    for index, observation in enumerate(observations):
        reward = np.full((NUM_ENVS, 2), rewards[index] if rewards else 0, np.float32)
        transition = make_transition([observation] * NUM_ENVS, reward=reward)
        step_count = np.int32(NUM_ENVS * (index + 1))
        states.append(jit_method(pipeline, "observe")(states[-1], transition, step_count)[0])
    return states[1:]


def test_images_are_normalized_when_the_warmup_is_shorter_than_one_vector_step():
    images = [np.full((24, 24, 1), value, np.uint8) for value in [0] * 16 + [200] * 16 + [255] * 4]
    mean, std = run_pipeline(images)[-1].preprocessor.normalizer
    np.testing.assert_allclose(mean, 100, rtol=1e-5)
    np.testing.assert_array_equal(std, 64)


def test_vectors_are_normalized_when_the_warmup_is_shorter_than_one_vector_step():
    state = run_pipeline([np.float32([1e6, value]) for value in (0, 4, 0, 4)])[-1]
    np.testing.assert_allclose(state.preprocessor.normalizer, [[1e6, 2], [1, 2]], rtol=1e-6)


def test_the_return_scale_freezes_except_for_an_objective_that_had_no_reward():
    rewards = [(0, 0), (2, 0)] * 20 + [(1000, 50)] * 2
    states = run_pipeline([np.zeros(2, np.float32)] * len(rewards), rewards)
    before, after = np.asarray(states[39].return_scale), np.asarray(states[-1].return_scale)
    np.testing.assert_allclose(before, 1, atol=0.1)
    assert after[0] == before[0]
    assert after[1] > 10
