"""Resets and steps a `VectorEnv` in any autoreset mode, while the caller uses only some rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from steelyard.envs.batched import final_step
from steelyard.envs.batched.inspection import (
    DECLARE_MODE_REMEDY,
    find_autoreset_mode,
    find_batched_mask_method,
)
from steelyard.envs.gymnasium_api import make_api_error
from steelyard.envs.spaces.batches import (
    assemble_batch,
    find_allowed_actions,
    parse_masks,
    to_part_batches,
)
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import MASK_KEYS, find_observation_key
from steelyard.errors import SteelyardError


class Frame(NamedTuple):
    """What an environment shows of its rows. Valid until its next call, which may reuse arrays."""

    observations: Any
    info: Mapping[str, Any]
    raw_masks: Any
    masks: np.ndarray
    is_mask_invalid: np.ndarray
    """True where `raw_masks` is invalid or empty, so that `masks` allows every action."""


class VectorStep(NamedTuple):
    frame: Frame
    """From before any same-step autoreset."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    """False wherever `terminated`."""
    next_frame: Frame
    is_restarted: np.ndarray
    """The rows whose `next_frame` starts an episode."""


class VectorStepper:
    """One for each `VectorEnv`, since it tracks the masks and the rows that need a reset."""

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.num_envs = env, int(env.num_envs)
        self.spaces = Spaces(
            env.single_observation_space, env.single_action_space, ("reward",), (), True
        )
        """Without the objectives, and with masks wherever the action space supports them."""
        self.can_reset_rows = False
        self.mode = find_autoreset_mode(env)
        self.mask_method = find_batched_mask_method(env)
        self._mask_key = find_observation_key(env.single_observation_space)
        self._masks, self._has_ended = parse_masks(self.spaces, None, self.num_envs)
        self._default_action = 0 if self.spaces.is_discrete else self.spaces.zero_action

    def reset(self, seed: Any, is_selected: np.ndarray | None = None) -> Frame:
        """With `is_selected`, a partial reset, after which only those rows of the frame count."""
        if is_selected is None:
            result, is_selected = self.env.reset(seed=seed), np.ones(self.num_envs, bool)
        else:
            result = self.env.reset(seed=seed, options={"reset_mask": is_selected.copy()})
        try:
            observations, info = result
            info = final_step.to_batched_info(self.env, info)
            _ = info.get
        except TypeError, ValueError, AttributeError:
            raise make_api_error("reset", "(observations, info)", result) from None
        self._has_ended = self._has_ended & ~is_selected
        frame = self._make_frame(observations, info, self._has_ended)
        self._masks = np.where(is_selected[:, None], frame.masks, self._masks)
        return frame

    def make_allowed_actions(self, preferred: Any = None) -> np.ndarray:
        """One agent's action for each row, including those that the caller does not use."""
        if self.can_reset_rows and self._has_ended.any():  # Some cannot be stepped past their end.
            self.reset(None, self._has_ended)
        preferred = self._default_action if preferred is None else preferred
        return find_allowed_actions(self.spaces, self._masks, preferred)

    def step(self, actions: np.ndarray) -> VectorStep:
        return self.step_parts(to_part_batches(self.spaces, actions))

    def step_parts(self, part_batches: list[np.ndarray]) -> VectorStep:
        result = self.env.step(assemble_batch(self.spaces.action_space, part_batches))
        observations, rewards, terminated, is_done, info = self._unpack_result(result)
        truncated, has_ended = is_done & ~terminated, is_done.any()
        if self.mode is None:
            self._infer_mode(rewards, is_done, info)
        if self.mode is AutoresetMode.SAME_STEP:
            frame = next_frame = self._make_frame(observations, info, self._has_ended)
            if has_ended:
                frame = self._make_final_frame(next_frame, is_done, bool(truncated.any()))
            is_restarted = is_done
        else:
            frame = next_frame = self._make_frame(observations, info, terminated)
            is_restarted = self._has_ended & (self.mode is not AutoresetMode.DISABLED)
            self._has_ended = self._has_ended & ~is_restarted | is_done
        self._masks = next_frame.masks
        return VectorStep(frame, rewards, terminated, truncated, next_frame, is_restarted)

    def _unpack_result(self, result: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        try:
            observations, rewards, terminated, truncated, info = result
            info, rewards = final_step.to_batched_info(self.env, info), np.asarray(rewards)
            _ = info.get
            flags = np.empty((2, self.num_envs), bool)
            flags[0], flags[1] = np.ravel(terminated), np.ravel(truncated)
            if len(rewards) != self.num_envs:
                raise ValueError
        except TypeError, ValueError, AttributeError:
            expected = (
                f"(observations, rewards, terminated, truncated, info) with {self.num_envs} rows"
            )
            raise make_api_error("step", expected, result) from None
        return observations, rewards, flags[0], flags[0] | flags[1], info

    def _infer_mode(self, rewards: np.ndarray, is_done: np.ndarray, info: Any) -> None:
        """Gymnasium's default is next-step autoreset, whose extra step has no reward."""
        if final_step.find_final_key(info):
            self.mode = AutoresetMode.SAME_STEP
        elif rewards[self._has_ended].any() or is_done[self._has_ended].any():
            raise SteelyardError(
                "The vector environment declares no autoreset mode, and the step after an "
                f"episode's end is not a next-step autoreset. {DECLARE_MODE_REMEDY}"
            )

    def _make_final_frame(self, frame: Frame, is_done: np.ndarray, is_truncated: bool) -> Frame:
        observations = final_step.restore_final_observations(
            self.spaces.observation_space, frame.observations, frame.info, is_done, is_truncated
        )
        info = final_step.restore_final_info(self.env, frame.info, is_done)
        # A mask method now describes the next episode.
        final = self._make_frame(observations, info, terminated=None)
        masks = np.where(is_done[:, None], final.masks, frame.masks)
        return Frame(observations, info, frame.raw_masks, masks, frame.is_mask_invalid & ~is_done)

    def _make_frame(self, observations: Any, info: Any, terminated: np.ndarray | None) -> Frame:
        """Reads masks as `MaskReader` does. If `terminated` is None, calls no mask method."""
        raw_masks, is_present = None, None
        if key := next((key for key in MASK_KEYS if info.get(key) is not None), None):
            raw_masks, is_present = info[key], info.get(f"_{key}")
        elif self._mask_key is not None:
            raw_masks = observations[self._mask_key]
        elif self.mask_method and terminated is not None:
            raw_masks = self.mask_method(terminated)
        masks, is_invalid = parse_masks(self.spaces, raw_masks, self.num_envs)
        if is_present is not None:
            is_invalid &= is_present
        return Frame(observations, info, raw_masks, masks, is_invalid)
