"""Gymnasium environments of the stored runs. Their spaces and objectives must never change."""

import gymnasium
import numpy as np


class ImageEnv(gymnasium.Env):
    """Five steps, with a 24 × 24 image whose bright row is the step index."""

    objectives = ("left", "right")
    observation_space = gymnasium.spaces.Box(0, 255, (24, 24), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_index = 0
        return self.get_observation(), {}

    def step(self, action):
        self.step_index += 1
        return self.get_observation(), [1 - action, action], self.step_index == 5, False, {}

    def get_observation(self):
        image = np.zeros((24, 24), np.uint8)
        image[self.step_index] = 255
        return image
