"""The behavior policy: greedy actions, overridden by archive replay and by random actions."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.agents.exploration.archive_replay import (
    apply_mutations,
    skip_cycles,
    stop_diverged_replays,
)
from steelyard.agents.exploration.epsilon_greedy import (
    MAX_INVERSE_EPSILON_EXPONENT,
    EpsilonGreedy,
    sample_allowed_actions,
    sample_durations,
)
from steelyard.agents.exploration.state import (
    EpisodeExploration,
    EpisodePlan,
    EpisodeStrategy,
    ExplorationContext,
    ExplorationState,
)
from steelyard.agents.exploration.trajectory_archive import Trajectories, TrajectoryArchive
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Transition


@dataclass(frozen=True, kw_only=True)
class Explorer:
    run_spec: RunSpec
    archive: TrajectoryArchive
    strategy: EpisodeStrategy
    epsilon_greedy: EpsilonGreedy
    cycle_removal: float
    """The fraction of replays that skip the archived trajectory's cycles."""
    records_trajectories: bool
    """False where nothing reads the archive, which then stays empty."""

    def init(self) -> ExplorationState:
        num_envs, archive = self.run_spec.num_envs, self.archive
        sizes = archive.max_length, archive.objective_count
        episode = EpisodeExploration._make(
            jnp.zeros(num_envs, jnp.int32) for _ in EpisodeExploration._fields
        )
        return ExplorationState(
            archived=Trajectories.create_empty(archive.size, *sizes),
            ongoing=Trajectories.create_empty(num_envs, *sizes),
            episode=episode._replace(inverse_epsilon_exponent=jnp.ones(num_envs, jnp.float32)),
            mode_regrets=jnp.zeros(2, jnp.float32),
        )

    def act(
        self,
        state: ExplorationState,
        inputs: AgentInput,
        context: ExplorationContext,
        select_greedy_actions: Callable[[Array], Array],
        key: Array,
    ) -> tuple[ExplorationState, Array]:
        """`select_greedy_actions` maps each environment's weights to its greedy action."""
        num_envs, action_count = self.run_spec.num_envs, self.run_spec.action_count
        # One call for all draws, since each call compiles to several kernels.
        draws = jax.random.uniform(key, (10 + action_count, num_envs))
        kind_draw, exponent_draw, epsilon_draw, repeat_draw, duration_draw, stop_draw = draws[4:10]
        is_allowed = (
            inputs.mask
            if self.run_spec.has_action_masks
            else jnp.ones((num_envs, action_count), bool)
        )
        random_actions = sample_allowed_actions(is_allowed, draws[10:].T)
        durations = sample_durations(duration_draw)

        plan = self.strategy.plan_episodes(state, inputs, context, draws[:4])
        state = _start_episodes(state, plan, inputs.is_first, exponent_draw)
        weights = self.strategy.get_behavior_weights(state, inputs, context.return_scale)
        greedy_actions = select_greedy_actions(weights)

        episode = stop_diverged_replays(state.episode, state.archived, inputs.observation)
        episode = skip_cycles(episode, state.archived, self.cycle_removal)
        episode, should_insert = apply_mutations(episode, durations, kind_draw, stop_draw)
        is_replaying = episode.replay_step < episode.replay_end

        is_triggered = self.epsilon_greedy.sample_triggers(episode, context.epsilon, epsilon_draw)
        should_start = should_insert | (is_triggered & ~is_replaying)
        episode = self.epsilon_greedy.start_random_actions(
            episode, should_start, random_actions, durations, repeat_draw
        )
        is_repeating = episode.repeat_count > 0

        replayed_actions = state.archived.actions[episode.archive_index, episode.replay_step]
        actions = jnp.where(is_replaying, replayed_actions, greedy_actions)
        actions = jnp.where(is_repeating, episode.repeated_action, actions)
        actions = jnp.where(is_allowed[jnp.arange(num_envs), actions], actions, random_actions)
        episode = episode._replace(
            replay_step=episode.replay_step + (is_replaying & ~is_repeating),
            repeat_count=jnp.maximum(episode.repeat_count - 1, 0),
        )
        return state._replace(episode=episode), actions

    def observe(
        self, state: ExplorationState, transition: Transition, return_scale: Array
    ) -> ExplorationState:
        if not self.records_trajectories:
            return state
        ongoing = state.ongoing.append_transition(transition, self.run_spec.gamma)
        is_done = transition.terminated | transition.truncated
        return self.strategy.finish_episodes(
            state._replace(ongoing=ongoing), transition, is_done, return_scale
        )


def _start_episodes(
    state: ExplorationState, plan: EpisodePlan, is_first: Array, uniform_draws: Array
) -> ExplorationState:
    """Reset `state.episode` to `plan` in the environments for which `is_first`."""
    stored_lengths = state.archived.select_steps(plan.archive_index, 1)
    initial = EpisodeExploration(
        archive_index=plan.archive_index,
        replay_end=jnp.where(plan.should_replay, stored_lengths, 0),
        replay_step=jnp.zeros_like(plan.archive_index),
        mutation_step=plan.mutation_step,
        inverse_epsilon_exponent=MAX_INVERSE_EPSILON_EXPONENT * uniform_draws,
        repeated_action=state.episode.repeated_action,
        repeat_count=jnp.zeros_like(plan.archive_index),
    )
    episode = jax.tree.map(lambda new, old: jnp.where(is_first, new, old), initial, state.episode)
    return state._replace(episode=episode)
