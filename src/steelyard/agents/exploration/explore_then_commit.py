"""Explore-then-commit, for external weights, where the regret of every episode counts.

At first most episodes explore, for the weights of one archive entry. They give way to the better of
two exploitation modes: following the policy, or repeating the best archived trajectory open-loop.
The regret of both is tracked, so repetition stops where stochasticity makes it the worse mode.

A run without a step budget (`Learner`) never repeats: open-loop replay would ignore the live
system's observations, and weights that change within the episode.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.exploration.state import (
    FOLLOW_POLICY,
    REPEAT_TRAJECTORY,
    EpisodePlan,
    ExplorationContext,
    ExplorationState,
)
from steelyard.agents.exploration.trajectory_archive import TrajectoryArchive
from steelyard.preferences.weights import to_scaled_units
from steelyard.types import AgentInput, Transition

# The probability of trying the exploitation mode with the higher regret.
MODE_EPSILON = 0.02
# The step size of the moving averages in `mode_regrets`.
REGRET_STEP_SIZE = 0.02
# The step size with which a repetition corrects an archived return, which is biased upward.
RETURN_STEP_SIZE = 0.1


@dataclass(frozen=True, kw_only=True)
class ExploreThenCommit:
    """The `EpisodeStrategy` in which `archive_replay_scale` is the probability of exploring."""

    archive: TrajectoryArchive
    replay_probability: float
    """The fraction of exploration episodes that replay the archive."""
    elite_fraction: float
    """The fraction of exploration episodes that follow the elite of the heaviest objective."""
    weight_exploration: float
    """While the weights are constant, the fraction of exploration episodes for other weights."""
    can_repeat: bool

    def plan_episodes(
        self,
        state: ExplorationState,
        inputs: AgentInput,
        context: ExplorationContext,
        uniform_draws: Array,
    ) -> EpisodePlan:
        explore_draw, step_draw, entry_draw, index_draw = uniform_draws
        size, elite_count = self.archive.size, self.archive.elite_count
        weights = to_scaled_units(inputs.weights, context.return_scale)
        nearest_index = jnp.abs(weights[:, None] - self.archive.entry_weights).sum(-1).argmin(1)
        elite_index = size - elite_count + weights[:, :elite_count].argmax(1)
        is_random = context.has_same_weights & (entry_draw < self.weight_exploration)
        index = jnp.where(is_random, (index_draw * size).astype(jnp.int32), nearest_index)
        index = jnp.where(entry_draw > 1 - self.elite_fraction, elite_index, index)

        should_explore = explore_draw < context.archive_replay_scale
        should_replay = explore_draw < self.replay_probability * context.archive_replay_scale
        policy_regret, repeat_regret = state.mode_regrets
        prefers_repeat = (repeat_regret < policy_regret) ^ (step_draw < MODE_EPSILON)
        should_repeat = ~should_explore & prefers_repeat & self.can_repeat
        exploitation_mode = jnp.where(should_repeat, REPEAT_TRAJECTORY, FOLLOW_POLICY)
        mutation_step = state.archived.select_steps(index, step_draw)
        best_index = state.archived.find_best(inputs.weights)
        return EpisodePlan(
            archive_index=jnp.where(should_explore, index, best_index),
            should_replay=should_replay | should_repeat,
            mutation_step=jnp.where(should_explore, mutation_step, exploitation_mode),
        )

    def get_behavior_weights(
        self, state: ExplorationState, inputs: AgentInput, return_scale: Array
    ) -> Array:
        # Only for the first `max_length` steps, since an episode may never end.
        is_early = inputs.is_first | (state.ongoing.lengths < self.archive.max_length)
        is_exploring = is_early & (state.episode.mutation_step > FOLLOW_POLICY)
        entry_weights = (self.archive.entry_weights / return_scale)[state.episode.archive_index]
        return jnp.where(is_exploring[:, None], entry_weights, inputs.weights)

    def finish_episodes(
        self, state: ExplorationState, transition: Transition, is_done: Array, return_scale: Array
    ) -> ExplorationState:
        archived, ongoing, episode, mode_regrets = state
        modes = np.array([[FOLLOW_POLICY], [REPEAT_TRAJECTORY]])
        is_done_in_mode = is_done & (episode.mutation_step == modes)
        expected_returns = archived.returns[episode.archive_index]
        weights = to_scaled_units(transition.inputs.weights, return_scale)
        regrets = (weights * (expected_returns - ongoing.returns) / return_scale).sum(1)
        regret_errors = _compute_masked_mean(regrets - mode_regrets[:, None], is_done_in_mode)

        # One trajectory may fill several entries, which are identified by their equal returns.
        has_repeated = is_done_in_mode[1]
        is_repeated_entry = has_repeated & (archived.returns[:, None] == expected_returns).all(-1)
        return_errors = _compute_masked_mean(
            ongoing.returns - expected_returns, is_repeated_entry[..., None]
        )
        archived = archived._replace(returns=archived.returns + RETURN_STEP_SIZE * return_errors)
        is_candidate = is_done & ~has_repeated
        return state._replace(
            archived=self.archive.insert_improvements(
                archived, ongoing, is_candidate, return_scale
            ),
            mode_regrets=mode_regrets + REGRET_STEP_SIZE * regret_errors,
        )


def _compute_masked_mean(values: Array, mask: Array) -> Array:
    """The mean along axis 1 where `mask` is true, or 0 where it never is."""
    return jnp.where(mask, values, 0).sum(1) / jnp.maximum(mask.sum(1), 1)
