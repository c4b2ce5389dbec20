"""Remove the non-finite rows from a batch of transitions, without affecting the other rows."""

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.training.episode_statistics import EpisodeStatistics, discard_episodes
from steelyard.training.runner_state import StepResult
from steelyard.types import AgentInput, Extras

Batch = tuple[AgentInput, Array, Extras, StepResult, EpisodeStatistics]
"""One vector step's inputs, actions, extras and results, and the ongoing episodes' statistics."""


def replace_invalid_rows(batch: Batch, is_valid: Array) -> Batch:
    """Overwrite each invalid row with a valid row's transition, and discard its episode.

    `Agent.observe` takes one transition from every environment, and skipping the call would break
    every ongoing episode. The duplicate has `is_first=True`, as has the transition after the
    environment's reset, so it joins no episode. If no row is valid, do not observe the result.
    """
    inputs, action, extras, step_result, statistics = batch
    # Avoid the end of a longer episode: the agent would treat its reward as an episode's return.
    is_preferred = inputs.is_first | ~step_result.terminated
    source_index = jnp.argmax(is_valid * (1 + is_preferred))
    is_kept = is_valid | ~is_valid.any()
    indices = jnp.where(is_kept, jnp.arange(len(is_valid)), source_index)
    inputs, action, extras, step_result = jax.tree.map(
        lambda rows: rows[indices], (inputs, action, extras, step_result)
    )
    return (
        inputs._replace(is_first=inputs.is_first | ~is_valid),
        action,
        extras,
        step_result._replace(truncated=step_result.truncated & (is_valid | inputs.is_first)),
        discard_episodes(statistics, ~is_valid),
    )
