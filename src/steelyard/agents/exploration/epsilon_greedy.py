"""Epsilon-greedy exploration with action repeat (ez-greedy: Dabney et al., 2021)."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from steelyard.agents.exploration.state import EpisodeExploration

MAX_DURATION = 32
# `inverse_epsilon_exponent` is uniform between 0 and this.
MAX_INVERSE_EPSILON_EXPONENT = 1.4


def sample_durations(uniform_draws: Array) -> Array:
    """Heavy-tailed step counts: P(duration ≥ n) = 1 / n, up to `MAX_DURATION`."""
    return jnp.minimum(1 / (uniform_draws + 1e-6), MAX_DURATION).astype(jnp.int32)


def sample_allowed_actions(is_allowed: Array, uniform_draws: Array) -> Array:
    """A uniformly random allowed action for each row. Both arguments are (num_envs, actions)."""
    return jnp.argmax(jnp.where(is_allowed, uniform_draws, -1), 1)


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy:
    repeat_probability: float
    """The probability that a random action is repeated for a sampled duration."""
    has_per_episode_epsilon: bool

    def sample_triggers(
        self, episode: EpisodeExploration, epsilon: Array, uniform_draws: Array
    ) -> Array:
        """Whether each environment starts a random action. A repeated action is not interrupted."""
        if self.has_per_episode_epsilon:
            epsilon = epsilon ** (1 / episode.inverse_epsilon_exponent)
        return (episode.repeat_count == 0) & (uniform_draws < epsilon)

    def start_random_actions(
        self,
        episode: EpisodeExploration,
        should_start: Array,
        random_actions: Array,
        durations: Array,
        uniform_draws: Array,
    ) -> EpisodeExploration:
        repeat_counts = jnp.where(uniform_draws < self.repeat_probability, durations, 1)
        return episode._replace(
            repeated_action=jnp.where(should_start, random_actions, episode.repeated_action),
            repeat_count=jnp.where(should_start, repeat_counts, episode.repeat_count),
        )
