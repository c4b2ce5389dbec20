"""Presents one row of a `VectorEnv` as a `gymnasium.Env`, to code that needs a single instance."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from steelyard.envs.batched import inspection, probes
from steelyard.envs.batched.stepper import Frame, VectorStepper
from steelyard.envs.global_random import use_private_rng
from steelyard.envs.gymnasium_api import MAX_SEED, call_reset
from steelyard.envs.spaces.batches import select_row, to_part_batches
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.factored_actions import find_parts
from steelyard.envs.spaces.masks import MASK_KEYS, get_info_mask


class RowEnv(gymnasium.Env):
    """The instance that an `EnvFactory` holds for a `VectorEnv`. The other rows step along.

    Unless `has_independent_rows`, the seed `batch_seed * num_envs + row` selects a row's episode
    after `reset(seed=batch_seed)`.
    """

    def __init__(self, vector_env: VectorEnv, label: str) -> None:
        inspection.validate_vector_env(vector_env, label)
        self.vector_env, self.num_envs = vector_env, int(vector_env.num_envs)
        self.observation_space = vector_env.single_observation_space
        self.action_space = vector_env.single_action_space
        self.reward_space = inspection.find_reward_space(vector_env)
        self.objectives = inspection.find_row_attribute(vector_env, "objectives")
        self.angular_actions = inspection.find_row_attribute(vector_env, "angular_actions")
        self.time_limit = inspection.find_time_limit(vector_env)
        self._row = 0
        self._shares_noise: bool | None = None

    @functools.cached_property
    def stepper(self) -> VectorStepper:
        """The first use resets and steps the environment."""
        stepper = VectorStepper(self.vector_env)
        with use_private_rng(0):
            call_reset(self.vector_env, MAX_SEED)  # For its errors, which probes would suppress.
            stepper.can_reset_rows = self.num_envs > 1 and probes.detect_partial_resets(stepper)
        return stepper

    @functools.cached_property
    def has_row_seeds(self) -> bool:
        with use_private_rng(0):
            return self.num_envs > 1 and probes.detect_row_seeds(self.stepper)

    @functools.cached_property
    def has_independent_rows(self) -> bool:
        """Whether each row can be reset with its own seed, while the others continue."""
        if not (self.has_row_seeds and self.stepper.can_reset_rows):
            return False
        with use_private_rng(0):
            return probes.detect_seeded_partial_resets(self.stepper)

    def detect_shared_noise(self, spaces: Spaces) -> bool:
        """Whether the episodes of one batch are dependent. The first call steps the environment."""
        if self._shares_noise is None:
            info_keys = [spec.info_key for spec in spaces.objective_specs if spec.info_key]
            with use_private_rng(0):
                self._shares_noise = not (
                    self.num_envs == 1 or self.has_row_seeds
                ) and probes.detect_shared_noise(self.stepper, info_keys)
        return self._shares_noise

    def make_row_seeds(self, batch_seed: int) -> list[int]:
        """As Gymnasium derives them from one integer."""
        return ((batch_seed + np.arange(self.num_envs)) % (MAX_SEED + 1)).tolist()

    def reset_all_rows(self, seeds: Sequence[int | None]) -> Frame:
        """Without `has_row_seeds`, the first of `seeds` serves all rows."""
        is_list = self.has_row_seeds and seeds[0] is not None
        return self.stepper.reset(list(seeds) if is_list else seeds[0])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        seeds: Sequence[int | None] = [seed] * self.num_envs
        if not self.has_independent_rows and seed is not None:
            batch_seed, self._row = divmod(seed, self.num_envs)
            seeds = self.make_row_seeds(batch_seed)
        return self._read_row(self.reset_all_rows(seeds))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        stepper, row = self.stepper, self._row
        part_batches = to_part_batches(stepper.spaces, stepper.make_allowed_actions())
        for part, batch in zip(find_parts(self.action_space), part_batches, strict=True):
            batch[row] = part.get_value(action)
        frame, rewards, terminated, truncated, *_ = stepper.step_parts(part_batches)
        observation, info = self._read_row(frame)
        return observation, copy.copy(rewards[row]), terminated[row], truncated[row], info

    def close(self) -> None:
        self.vector_env.close()

    def _read_row(self, frame: Frame) -> tuple[Any, dict[str, Any]]:
        info = select_row(frame.info, self._row)
        if self.stepper.mask_method and get_info_mask(info) is None:
            info[MASK_KEYS[1]] = select_row(frame.raw_masks, self._row)
        return copy.deepcopy(select_row(frame.observations, self._row)), info


def get_user_env(env: gymnasium.Env) -> gymnasium.Env | VectorEnv:
    """The object that the user gave, or that their function returned."""
    return env.vector_env if isinstance(env, RowEnv) else env
