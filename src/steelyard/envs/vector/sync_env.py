"""A vector environment in this process. `step` is on the hot path of training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import get_bit_generator, set_bit_generator

from steelyard.envs.factory import EnvFactory
from steelyard.envs.global_random import CachedGaussian, preserve_random_module
from steelyard.envs.gymnasium_api import reset_env, unpack_step_result
from steelyard.envs.instances import make_single_instance_error
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import MaskReader, get_info_mask
from steelyard.envs.spaces.rewards import RewardReader
from steelyard.envs.spaces.values import (
    fits_float32,
)
from steelyard.envs.vector.row_checks import LateMaskCheck, clear_non_finite_rows
from steelyard.errors import SteelyardError

type RowErrors = dict[int, SteelyardError]
type ResetBatch = tuple[np.ndarray, np.ndarray, RowErrors]
type StepBatch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, RowErrors]


class SyncVectorEnv:
    """Each instance has its own bit generator for `np.random`, so that they are independent.

    `steps` holds the step number of each row, for messages. With `preserve_random`, a call restores
    the state of the `random` module.
    """

    def __init__(self, factory: EnvFactory, spaces: Spaces, indices: range) -> None:
        """Reuses the factory's instances, and creates those that are missing."""
        self._spaces = spaces
        self._reward_reader = RewardReader(spaces.objective_specs)
        self._cached_gaussian = CachedGaussian()
        factory.store.ensure_instances(len(indices), indices.start, indices.step)
        if len(factory.store.instances) < len(indices):
            raise make_single_instance_error(factory.label)
        self._instances = dict(zip(indices, factory.store.instances, strict=False))
        self._mask_readers = {index: MaskReader(env) for index, (env, _) in self._instances.items()}
        self._late_masks = LateMaskCheck(spaces, factory.rejects_late_masks)

        # Stored as float64, so that one check of the batch also detects float32 overflow.
        row_count = len(self._instances)
        self._observations = np.empty(
            (row_count, *spaces.observation_shape),
            np.uint8 if spaces.has_image_observations else np.float64,
        )
        self._dtype = np.uint8 if spaces.has_image_observations else np.float32
        self._rewards = np.empty((row_count, len(spaces.objectives)))
        self._masks = np.empty((row_count, spaces.mask_size), bool)
        self._observation_rows = list(self._observations)

    def reset(
        self,
        indices: Sequence[int],
        seeds: Sequence[int | None],
        steps: Sequence[int | None],
        preserve_random: bool = False,
    ) -> ResetBatch:
        if preserve_random:
            with preserve_random_module():
                return self.reset(indices, seeds, steps)
        global_generator = get_bit_generator()
        try:
            for row, index in enumerate(indices):
                env, bit_generator = self._instances[index]
                set_bit_generator(bit_generator)
                if (seed := seeds[row]) is not None:
                    np.random.seed(seed % 2**32)
                observation, info = reset_env(env, seed)
                self._spaces.encode_observation_into(
                    observation, self._observation_rows[row], steps[row]
                )
                if self._spaces.has_action_masks:
                    mask = self._mask_readers[index].read_mask(observation, info)
                    self._store_mask(row, mask, False, steps[row])
                elif info:
                    self._late_masks.report_mask(get_info_mask(info), False, steps[row])
        finally:
            set_bit_generator(global_generator)
        errors = self._clear_non_finite_rows(steps, has_rewards=False)
        row_count = len(indices)
        return (
            self._observations[:row_count].astype(self._dtype),
            self._masks[:row_count].copy(),
            errors,
        )

    def step(
        self,
        indices: Sequence[int],
        actions: Sequence[Any],
        steps: Sequence[int | None],
        preserve_random: bool = False,
    ) -> StepBatch:
        if preserve_random:
            with preserve_random_module():
                return self.step(indices, actions, steps)
        spaces, row_count = self._spaces, len(indices)
        read_quantities, rewards = self._reward_reader.read_quantities, self._rewards[:row_count]
        terminated, truncated = np.zeros(row_count, bool), np.zeros(row_count, bool)
        global_generator = get_bit_generator()
        try:
            for row, index in enumerate(indices):
                env, bit_generator = self._instances[index]
                set_bit_generator(bit_generator)
                observation, reward, is_terminal, is_truncated, info = unpack_step_result(
                    env.step(actions[row])
                )
                # Copied immediately: the next instance's step may reuse the same arrays.
                spaces.encode_observation_into(observation, self._observation_rows[row], steps[row])
                rewards[row] = read_quantities(reward, info, steps[row])
                if is_terminal:
                    terminated[row] = True
                elif is_truncated:
                    truncated[row] = True
                if spaces.has_action_masks:
                    mask = self._mask_readers[index].read_mask(observation, info, is_terminal)
                    self._store_mask(row, mask, is_terminal or is_truncated, steps[row])
                elif info:
                    self._late_masks.report_mask(
                        get_info_mask(info), is_terminal or is_truncated, steps[row]
                    )
        finally:
            set_bit_generator(global_generator)

        errors = self._clear_non_finite_rows(steps, has_rewards=True)
        observations, masks = self._observations[:row_count], self._masks[:row_count].copy()
        if (signs := self._reward_reader.signs) is not None:
            rewards *= signs
        rewards = rewards.astype(np.float32)
        return observations.astype(self._dtype), rewards, terminated, truncated, masks, errors

    def close(self) -> None:
        self._cached_gaussian.restore()

    def _store_mask(self, row: int, mask: Any, is_done: bool, step: int | None) -> None:
        try:
            self._masks[row] = self._spaces.parse_mask(mask, is_done, step)
        except SteelyardError:
            # A mask computed from a NaN state is also invalid; the NaN is reported instead.
            if fits_float32(self._observation_rows[row]):
                raise

    def _clear_non_finite_rows(self, steps: Sequence[int | None], has_rewards: bool) -> RowErrors:
        observations = self._observations[: len(steps)]
        rewards = self._rewards[: len(steps)] if has_rewards else None
        return clear_non_finite_rows(self._spaces, observations, rewards, self._masks, steps)
