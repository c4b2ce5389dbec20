"""The state of exploration, and the interface of the strategies that plan its episodes."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from steelyard.agents.exploration.trajectory_archive import Trajectories
from steelyard.types import AgentInput, Transition

# Negative values of `mutation_step`: the mutation has been applied; or the episode exploits, by
# following the policy or by repeating an archived trajectory open-loop, and has no mutation.
MUTATED, FOLLOW_POLICY, REPEAT_TRAJECTORY = -1, -2, -3


class EpisodeExploration(NamedTuple):
    """How each environment explores in its current episode."""

    archive_index: Array
    """The archived trajectory that it replays."""
    replay_end: Array
    """The step of that trajectory at which replay stops; 0 for no replay."""
    replay_step: Array
    mutation_step: Array
    inverse_epsilon_exponent: Array
    """Sampled for each episode, whose epsilon is epsilon ** (1 / this)."""
    repeated_action: Array
    repeat_count: Array
    """The remaining steps for which `repeated_action` is taken."""


class ExplorationState(NamedTuple):
    archived: Trajectories
    ongoing: Trajectories
    """Each environment's current episode."""
    episode: EpisodeExploration
    mode_regrets: Array
    """For explore-then-commit: the moving average of the regret of `FOLLOW_POLICY` and of
    `REPEAT_TRAJECTORY` episodes, relative to the archive."""

    @property
    def unseen_start_fraction(self) -> Array:
        """The fraction of current episodes whose first observation starts no archived trajectory.

        Observations are compared bit for bit. It is 0 while the archive is empty.
        """
        is_occupied = self.archived.lengths > 0
        is_equal = self.ongoing.observation_hashes[:, :1] == self.archived.observation_hashes[:, 0]
        is_seen = (is_occupied & is_equal).any(1)
        return (is_occupied.any() & ~is_seen).mean(dtype=jnp.float32)


class ExplorationContext(NamedTuple):
    """What the agent passes to the explorer at each step."""

    return_scale: Array
    has_same_weights: Array
    """Whether each environment's weights equal those of its previous step."""
    epsilon: Array
    archive_replay_scale: Array
    """Decays from 1 toward 0 over the run, and scales the probability of archive replay."""


class EpisodePlan(NamedTuple):
    """What each environment will do if an episode starts at this step."""

    archive_index: Array
    should_replay: Array
    mutation_step: Array


class EpisodeStrategy(Protocol):
    """Decides which episodes replay the archive, and which weights they pursue."""

    def plan_episodes(
        self,
        state: ExplorationState,
        inputs: AgentInput,
        context: ExplorationContext,
        uniform_draws: Array,
    ) -> EpisodePlan:
        """`uniform_draws` has shape (4, num_envs)."""

    def get_behavior_weights(
        self, state: ExplorationState, inputs: AgentInput, return_scale: Array
    ) -> Array:
        """The weights for each environment's greedy action, in the user's units."""

    def finish_episodes(
        self, state: ExplorationState, transition: Transition, is_done: Array, return_scale: Array
    ) -> ExplorationState:
        """Update the archive with the `ongoing` trajectories for which `is_done`."""
