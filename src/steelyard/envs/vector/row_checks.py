"""The checks on a batch of results that the in-process backends share."""

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.values import (
    find_observation_error,
    find_reward_error,
    fits_float32,
    format_step_suffix,
)
from steelyard.errors import SteelyardError


def clear_non_finite_rows(
    spaces: Spaces,
    observations: np.ndarray,
    rewards: np.ndarray | None,
    masks: np.ndarray,
    steps: Sequence[int | None],
) -> dict[int, SteelyardError]:
    """Returns the error of each row that it has set to zeros, with a mask that allows all."""
    errors: dict[int, SteelyardError] = {}
    if fits_float32(observations) and (rewards is None or fits_float32(rewards)):
        return errors
    objectives, space = spaces.objectives, spaces.observation_space
    for row, step in enumerate(steps):
        error = None if rewards is None else find_reward_error(rewards[row], objectives, step)
        if error := error or find_observation_error(observations[row], step, space):
            errors[row] = error
            observations[row], masks[row] = 0, True
            if rewards is not None:
                rewards[row] = 0
    return errors


@dataclasses.dataclass
class LateMaskCheck:
    """For a mask in `info`, when `spaces` has no masks."""

    spaces: Spaces
    is_error: bool

    def report_mask(self, mask: Any, is_done: bool, step: int | None) -> None:
        if mask is None or not self.spaces.supports_masks:
            return
        remedy = "Return it from every reset() as well as from step()."
        if not self.is_error:
            warnings.warn(
                "info['action_mask'] is ignored, because there was none when training began. "
                + remedy,
                stacklevel=1,
            )
        elif not is_done and not self._masked_spaces.parse_mask(mask, step=step).all():
            raise SteelyardError(
                f"info['action_mask'] forbids an action{format_step_suffix(step)}, but the first "
                f"reset() returned no mask, so this run does not support masks. {remedy}"
            )

    @functools.cached_property
    def _masked_spaces(self) -> Spaces:
        return dataclasses.replace(self.spaces, has_action_masks=True)
