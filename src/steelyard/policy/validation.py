"""Validate the arguments that users pass to a policy, a learner or an evaluation."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from steelyard.envs.spaces.action_elements import (
    encode_element,
    is_allowed_element,
    to_space_element,
)
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import find_observation_key
from steelyard.envs.spaces.values import require_finite_observation
from steelyard.errors import SteelyardError

_EMPTY_MASK = np.zeros(0, bool)


def validate_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise SteelyardError(f"seed must be a non-negative integer, not {seed!r}.")
    return int(seed)


def validate_gamma(gamma: object) -> float:
    if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise SteelyardError(f"gamma must be a number from 0 to 1, not {gamma!r}.")
    return float(gamma)


def require_factored_action_support(agent: object, spaces: Spaces) -> None:
    """`agent` is a name or a config. Other values are left to `registry.make_config`."""
    if not spaces.has_factored_actions or not isinstance(agent, str | AgentConfig):
        return
    config = registry.get_config_class(agent) if isinstance(agent, str) else agent
    if config.action_type != "any":
        raise SteelyardError(
            f"{config.name} cannot act in {spaces.action_space!s:.300}. Use the agent 'ppo', which "
            "supports Dict and Tuple actions, and MultiDiscrete and MultiBinary ones that are too "
            "large to enumerate."
        )


def read_observation(spaces: Spaces, obs: Any, step: int | None = None) -> np.ndarray:
    observation = spaces.encode_observation(obs, step)
    require_finite_observation(observation, step, spaces.observation_space)
    return observation


def read_mask(
    spaces: Spaces,
    obs: Any,
    action_mask: Any,
    is_episode_end: bool = False,
    step: int | None = None,
) -> np.ndarray:
    """Return the boolean mask, which is empty unless `spaces.has_action_masks`.

    If `action_mask` is None, a mask inside `obs` is used. It is optional if `is_episode_end`.
    """
    if not spaces.has_action_masks:
        if action_mask is not None:
            raise make_unexpected_mask_error()
        return _EMPTY_MASK
    if action_mask is None and (key := find_observation_key(spaces.observation_space)):
        action_mask = obs[key]
    if action_mask is None and not is_episode_end:
        raise SteelyardError(
            "This agent was trained with action masks, so it requires one at every step: "
            'pass action_mask=info["action_mask"], or action_mask=env.action_masks().'
        )
    return spaces.parse_mask(action_mask, is_episode_end, step)


def read_action(spaces: Spaces, action: Any, mask: np.ndarray, step: int) -> np.ndarray:
    """Convert an action in the environment's form to an agent's, if the parsed `mask` allows it."""
    element = to_space_element(action, spaces.action_space)
    if element is None:
        raise SteelyardError(
            f"action={action!r:.200} at step {step:,} is not in the action space "
            f"{spaces.action_space!s:.300}. Pass the applied action as env.step takes it, within "
            "the bounds of that space."
        )
    if not is_allowed_element(element, spaces, mask):
        raise SteelyardError(
            f"action={action!r:.200} at step {step:,} is forbidden by the action_mask that act() "
            "received. Pass an allowed action, or call reset() to drop the step."
        )
    return encode_element(element, spaces)


def make_unexpected_mask_error() -> SteelyardError:
    return SteelyardError(
        "This agent was trained without action masks and cannot apply one. Omit the mask, or "
        "train with masks from the first step (discrete actions only)."
    )
