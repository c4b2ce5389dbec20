import gymnasium
import numpy as np
import pytest

from steelyard import SteelyardError
from steelyard.envs.landmarks import Landmarks

NORTH = np.array([np.pi / 2], np.float32)


@pytest.fixture(scope="module")
def env():
    return gymnasium.make(
        "steelyard/Landmarks-v0",
        peaks=[[40, 20], [70, 70]],
        noise=0,
        drift=90,
        render_mode="rgb_array",
        disable_env_checker=True,
    )


def test_a_step_returns_landmark_distances_and_cone_rewards(env):
    env.reset(seed=0)
    observation, reward, terminated, _, _ = env.step(NORTH)
    np.testing.assert_allclose(observation * 80, [1700**0.5, 1700**0.5, 70], rtol=1e-6)
    np.testing.assert_allclose(reward, [2 * (1 - 10 / 30), 0], rtol=1e-6)
    assert not terminated
    assert env.render().shape == (320, 320, 3)


def test_leaving_the_arena_ends_the_episode(env):
    env.reset(seed=0)
    assert [env.step(-NORTH)[2] for _ in range(5)] == [False] * 4 + [True]


def test_peaks_drift_from_one_episode_to_the_next(env):
    env.reset(seed=0)
    env.reset()  # A 90° rotation moves the first peak at (60, 40).
    reward = [env.step(NORTH)[1] for _ in range(16)][-1]
    assert reward[0] == pytest.approx(2 * (1 - 20 / 30), rel=1e-5)


@pytest.mark.parametrize("peaks", [[], [[1, 2, 3]], [[10, 90]], [[np.nan, 5]], "north"])
def test_invalid_peaks_are_rejected(peaks):
    with pytest.raises(SteelyardError, match="peaks"):
        Landmarks(peaks=peaks)
