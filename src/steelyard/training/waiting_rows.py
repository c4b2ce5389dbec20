"""Training on a `VectorEnv` whose rows may have no transition, while they wait for a reset.

`Agent.observe` takes one transition from every row, so a waiting row repeats the first transition
of its last episode. That is a true start of an episode, so it joins no other, and it is chosen
whatever its outcome, so it biases no estimate of the dynamics.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.base import Agent
from steelyard.training.jax_runner import select_rows
from steelyard.training.runner_state import RunnerState, StepResult, make_transition
from steelyard.types import Transition


class WaitingRows(NamedTuple):
    is_waiting: Array
    """At the latest `act`."""
    first_transitions: Transition


def make_waiting_rows(state: RunnerState, step_result: StepResult) -> WaitingRows:
    transition = make_transition(state.inputs, state.action, state.extras, step_result)
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), transition)
    return WaitingRows(zeros.inputs.is_first.copy(), zeros)


def observe_with_waiting_rows(
    agent: Agent, state: RunnerState, waiting: WaitingRows, step_result: StepResult
) -> tuple[RunnerState, WaitingRows]:
    transition = make_transition(state.inputs, state.action, state.extras, step_result)
    is_first = transition.inputs.is_first & ~waiting.is_waiting
    first = select_rows(is_first, transition, waiting.first_transitions)
    # A row has none if its first observation was invalid.
    is_stored = first.inputs.is_first
    sources = jnp.where(is_stored, jnp.arange(len(is_stored)), is_stored.argmax())
    repeats = jax.tree.map(lambda rows: rows[sources], first)
    agent_state = agent.observe(state.agent, select_rows(waiting.is_waiting, repeats, transition))
    return state._replace(agent=agent_state), waiting._replace(first_transitions=first)
