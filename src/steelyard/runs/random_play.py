"""A few episodes of random actions, from which a run's defaults are chosen."""

from typing import NamedTuple

import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.validation.traces import sample_agent_action

MAX_EPISODES = 8
MAX_EPISODE_LENGTH = 10_000
TARGET_STEPS = 1_000
"""No episode starts after this many steps, except the second."""
MAX_STEP_FRACTION = 0.05
"""Of the training steps."""
SPARSE_FRACTION = 0.1


class RandomPlay(NamedTuple):
    lengths: list[int]
    """An episode that was stopped at the step limit counts with its length so far."""
    rewards: np.ndarray
    """One row for each step, in which more is better."""

    @property
    def mean_length(self) -> float:
        return float(np.mean(self.lengths))

    @property
    def has_sparse_gain(self) -> bool:
        """Whether some objective is never negative, and rarely or never positive."""
        is_rare = (self.rewards > 0).mean(0) < SPARSE_FRACTION
        return bool((is_rare & (self.rewards >= 0).all(0)).any())


def run_random_play(env_factory: EnvFactory, spaces: Spaces, training_steps: int) -> RandomPlay:
    max_steps = max(int(MAX_STEP_FRACTION * training_steps), 1)
    max_length = min(max_steps, MAX_EPISODE_LENGTH)
    episodes: list[list[np.ndarray]] = []
    with EnvPool(env_factory, spaces, num_envs=1) as pool:
        for seed in range(MAX_EPISODES):
            episodes.append(_run_episode(pool, seed, max_length))
            step_count = sum(map(len, episodes))
            if step_count + len(episodes[-1]) > max_steps or (seed and step_count >= TARGET_STEPS):
                break
    return RandomPlay(list(map(len, episodes)), np.concatenate(episodes))


def _run_episode(pool: EnvPool, seed: int, max_length: int) -> list[np.ndarray]:
    rng, rewards = np.random.default_rng(seed), []
    _, masks, _ = pool.reset([0], [seed])
    for step in range(1, max_length + 1):
        action = sample_agent_action(pool.spaces, masks[0], rng)
        _, reward, terminated, truncated, masks, errors = pool.step([0], [action], step)
        rewards.append(reward[0])
        if terminated[0] or truncated[0] or errors:
            break
    return rewards
