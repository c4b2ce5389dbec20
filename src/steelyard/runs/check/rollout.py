"""Steps an environment with random actions, and records what `check` reports."""

import time
import zlib
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from steelyard.envs.global_random import use_private_rng
from steelyard.envs.gymnasium_api import get_episode_seed, reset_env, unpack_step_result
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import MaskReader, get_info_mask
from steelyard.envs.spaces.rewards import RewardReader
from steelyard.envs.spaces.values import require_finite_observation
from steelyard.envs.validation.traces import sample_action
from steelyard.objectives import get_signs


@dataclass
class Rollout:
    quantities: list[np.ndarray] = field(default_factory=list)
    """The objectives' values at each step, in the user's sign."""
    durations: list[float] = field(default_factory=list)
    reset_durations: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    termination_count: int = 0
    has_info_mask: bool = False
    checksum: int = 0
    """The CRC-32 of all observations and rewards."""

    def compute_totals(self) -> np.ndarray:
        """One row for each episode that ended."""
        quantities = np.array(self.quantities, np.float64)
        episodes = np.split(quantities, np.cumsum(self.lengths, dtype=int))[:-1]
        return np.reshape([rows.sum(axis=0) for rows in episodes], (-1, quantities.shape[1]))

    def estimate_step_seconds(self) -> float:
        """Includes a step's share of a reset. Medians exclude any compilation in a first call."""
        resets_per_step = len(self.lengths) / len(self.durations)
        return float(np.median(self.durations) + resets_per_step * np.median(self.reset_durations))


def run_rollout(
    env: gymnasium.Env,
    spaces: Spaces,
    steps: int,
    deadline: float = np.inf,
    global_seed: int = 0,
    max_episodes: int | None = None,
) -> Rollout:
    """Steps the environment directly, since `EnvPool` would hide its use of `np.random`."""
    rollout, generator, length = Rollout(), np.random.default_rng(0), 0
    mask_reader, reward_reader = MaskReader(env), RewardReader(spaces.objective_specs)
    signs = get_signs(spaces.objective_specs).astype(np.float32)

    def record_observation(observation: Any, step: int) -> None:
        encoded = spaces.encode_observation(observation, step)
        require_finite_observation(encoded, step, spaces.observation_space)
        rollout.checksum = zlib.crc32(encoded.data, rollout.checksum)

    with use_private_rng(global_seed):
        for step in range(1, steps + 1):
            if length == 0:
                start_time = time.perf_counter()
                observation, info = reset_env(env, get_episode_seed(len(rollout.lengths)))
                rollout.reset_durations.append(time.perf_counter() - start_time)
                record_observation(observation, step)
            mask = mask_reader.read_mask(observation, info) if spaces.has_action_masks else None
            action = sample_action(spaces, spaces.parse_mask(mask, step=step), generator)
            start_time = time.perf_counter()
            observation, reward, terminated, truncated, info = unpack_step_result(env.step(action))
            rollout.durations.append(time.perf_counter() - start_time)

            record_observation(observation, step)
            rollout.quantities.append(signs * reward_reader.read_reward(reward, info, step))
            rollout.checksum = zlib.crc32(rollout.quantities[-1].data, rollout.checksum)
            rollout.has_info_mask |= get_info_mask(info) is not None
            length += 1
            if terminated or truncated:
                rollout.lengths.append(length)
                rollout.termination_count += terminated
                length = 0
            if time.monotonic() > deadline or len(rollout.lengths) == max_episodes:
                break
    return rollout
