"""What chooses the actions of an evaluation episode: a policy, or one of the baselines."""

import dataclasses
import functools
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from steelyard.envs.spaces.codec import Spaces
from steelyard.policy.controller import compile_controller
from steelyard.policy.policy import Policy


class OpenLoop(IntEnum):
    """Actors that ignore observations. The values index the branches of a compiled rollout."""

    CONSTANT = 1
    """Repeats the episode's input, an agent's action; if that is masked, the nearest allowed."""
    RANDOM = 2
    """Samples uniformly from the allowed actions."""


@dataclasses.dataclass(frozen=True)
class UserController:
    """A callable from a raw observation to an element of the action space."""

    label: str
    """Its subject in error messages, such as "The baseline 'thermostat'"."""
    function: Callable[..., Any]


type Actor = Policy | UserController | OpenLoop
type ActionSource = Callable[..., tuple[Any, Any]]
"""Maps (memory, observations, masks, episode_indices, running) to the next memory and the agent's
actions. `running` lists the instances that take a step; the others have one row for each instance.
"""


def make_action_source(
    actor: Actor, inputs: np.ndarray, seeds: np.ndarray, spaces: Spaces
) -> ActionSource:
    """`inputs` holds each episode's weights for a policy, or its action for a constant."""
    if isinstance(actor, Policy):
        control = compile_controller(actor.controller, batched=True)
        return lambda memory, observations, masks, episode_indices, _: control(
            memory, observations, inputs[episode_indices], masks
        )

    action_count, action_size = spaces.action_count, spaces.action_size

    @functools.cache
    def get_generator(episode: int) -> np.random.Generator:
        # Gymnasium seeds the environment's generator with the seed alone.
        return np.random.default_rng([OpenLoop.RANDOM, seeds[episode]])

    def select_action(episode: int, mask: np.ndarray) -> Any:
        if actor is OpenLoop.CONSTANT:
            return spaces.find_nearest_allowed(inputs[episode], mask)
        if len(mask) and spaces.factored_actions:
            return spaces.factored_actions.sample_allowed(mask, get_generator(episode))
        if action_size:
            return 2 * get_generator(episode).random(action_size) - 1
        choices = np.flatnonzero(mask) if len(mask) else range(action_count)
        return choices[int(get_generator(episode).random() * len(choices))]

    def select_actions(
        memory: Any, _: Any, masks: np.ndarray, episode_indices: np.ndarray, running: np.ndarray
    ) -> tuple[Any, Any]:
        actions = np.zeros((len(masks), action_size)) if action_size else np.zeros(len(masks), int)
        if isinstance(actor, OpenLoop):  # A user's controller acts inside its `ControllerPool`.
            for index in running.tolist():
                actions[index] = select_action(episode_indices.item(index), masks[index])
        return memory, actions

    return select_actions
