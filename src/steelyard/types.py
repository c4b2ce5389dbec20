"""The batches that runners and agents exchange. Every array has a leading axis of environments."""

from typing import NamedTuple

from jax import Array

Extras = dict[str, Array]
"""Per-environment outputs of `Agent.act`, such as log-probabilities, for `Transition.extras`."""
Metrics = dict[str, Array]
"""Scalars from `Agent.update`: "update_count", and means over that many gradient steps."""


class AgentInput(NamedTuple):
    """The input of `Agent.act`."""

    observation: Array
    mask: Array
    """Which actions are allowed: booleans, `TaskSpec.mask_size` wide."""
    weights: Array
    """Non-negative and summing to 1. They may change at any step."""
    is_first: Array
    """Whether an episode starts here. The previous one may have been abandoned before its end."""


class Transition(NamedTuple):
    """The input of `Agent.observe`. `next_observation` and `next_mask` precede any reset."""

    inputs: AgentInput
    action: Array
    reward: Array
    next_observation: Array
    next_mask: Array
    terminated: Array
    truncated: Array
    extras: Extras
    """The extras that `Agent.act` returned with `action`; zeros if `action` is an override."""
