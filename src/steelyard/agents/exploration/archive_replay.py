"""Archive replay: return to a good trajectory by repeating its actions, then explore from it.

Some episodes replay the archived trajectory that is best for their weights, with one mutation,
before the policy takes over. Replay stops at the first observation that differs from the archived
one, so it disables itself in a stochastic environment. Some replays also remove the trajectory's
cycles, which quickly shortens an inefficient first success.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from steelyard.agents.exploration.epsilon_greedy import MAX_INVERSE_EPSILON_EXPONENT
from steelyard.agents.exploration.state import (
    MUTATED,
    EpisodeExploration,
    EpisodePlan,
    ExplorationContext,
    ExplorationState,
)
from steelyard.agents.exploration.trajectory_archive import (
    Trajectories,
    TrajectoryArchive,
    hash_observations,
)
from steelyard.types import AgentInput, Transition


@dataclass(frozen=True, kw_only=True)
class ArchiveReplay:
    """The `EpisodeStrategy` in which every episode pursues its own weights."""

    archive: TrajectoryArchive
    replay_probability: float
    elite_fraction: float
    """The initial fraction of replays that follow a single-objective elite."""

    def plan_episodes(
        self,
        state: ExplorationState,
        inputs: AgentInput,
        context: ExplorationContext,
        uniform_draws: Array,
    ) -> EpisodePlan:
        replay_draw, step_draw, elite_draw, index_draw = uniform_draws
        elite_offset = (index_draw * self.archive.elite_count).astype(jnp.int32)
        # The cube decays quickly: elites waste episodes where objectives are best served together.
        follows_elite = elite_draw < self.elite_fraction * context.archive_replay_scale**3
        archive_index = jnp.where(
            follows_elite,
            self.archive.size - 1 - elite_offset,
            state.archived.find_best(inputs.weights),
        )
        return EpisodePlan(
            archive_index=archive_index,
            should_replay=replay_draw < self.replay_probability * context.archive_replay_scale,
            mutation_step=state.archived.select_steps(archive_index, step_draw),
        )

    def get_behavior_weights(
        self, state: ExplorationState, inputs: AgentInput, return_scale: Array
    ) -> Array:
        return inputs.weights

    def finish_episodes(
        self, state: ExplorationState, transition: Transition, is_done: Array, return_scale: Array
    ) -> ExplorationState:
        archived = self.archive.insert_improvements(
            state.archived, state.ongoing, is_done, return_scale
        )
        return state._replace(archived=archived)


def stop_diverged_replays(
    episode: EpisodeExploration, archived: Trajectories, observations: Array
) -> EpisodeExploration:
    """Up to `mutation_step`, stop if the observation hash differs from the archived one.

    Afterwards, the replay is open-loop.
    """
    archived_hashes = archived.observation_hashes[episode.archive_index, episode.replay_step]
    has_diverged = archived_hashes != hash_observations(observations)
    should_stop = has_diverged & (episode.replay_step <= episode.mutation_step)
    return episode._replace(replay_end=jnp.where(should_stop, 0, episode.replay_end))


def skip_cycles(
    episode: EpisodeExploration, archived: Trajectories, episode_fraction: float
) -> EpisodeExploration:
    """Advance to the last visit of the current observation, in `episode_fraction` of episodes.

    A cycle may collect reward or change hidden state, so the other episodes keep theirs. The
    episodes that skip are those with the lowest `inverse_epsilon_exponent`.
    """
    is_selected = episode.inverse_epsilon_exponent < MAX_INVERSE_EPSILON_EXPONENT * episode_fraction
    should_skip = is_selected & (episode.mutation_step >= MUTATED)
    cycle_ends = archived.find_cycle_ends(episode.archive_index, episode.replay_step)
    return episode._replace(replay_step=jnp.where(should_skip, cycle_ends, episode.replay_step))


def apply_mutations(
    episode: EpisodeExploration, durations: Array, kind_draws: Array, stop_draws: Array
) -> tuple[EpisodeExploration, Array]:
    """Mutate the replays that have reached `mutation_step`, and return where to insert an action.

    A mutation deletes `durations` steps, inserts a random action, or does both, with equal
    probability. Half of the mutations also end the replay.
    """
    step, mutation_step = episode.replay_step, episode.mutation_step
    is_due = (mutation_step > MUTATED) & (mutation_step <= step) & (step < episode.replay_end)
    should_delete, should_insert = is_due & (kind_draws < 2 / 3), is_due & (kind_draws > 1 / 3)
    episode = episode._replace(
        replay_end=jnp.where(is_due & (stop_draws < 0.5), 0, episode.replay_end),
        replay_step=step + should_delete * durations,
        mutation_step=jnp.where(is_due, MUTATED, mutation_step),
    )
    return episode, should_insert
