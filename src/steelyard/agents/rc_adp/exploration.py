"""Exploration by random walks in action space, and by Gaussian noise on the greedy action."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.agents.rc_adp.actions import NormalizedActionSpace
from steelyard.agents.rc_adp.config import RCADP
from steelyard.jax_utils.counters import add_saturating


class RandomWalkExplorer(NamedTuple):
    steps: Array
    """Environment steps, summed over all environments."""
    walk_actions: Array
    """(num_envs, action_size): the current action of each random walk."""
    remaining_walk_steps: Array

    @classmethod
    def create(cls, num_envs: int, action_space: NormalizedActionSpace) -> RandomWalkExplorer:
        return cls(jnp.int32(0), jnp.zeros((num_envs, action_space.size)), jnp.zeros(num_envs))

    def perturb_actions(
        self,
        config: RCADP,
        action_space: NormalizedActionSpace,
        greedy_actions: Array,
        is_first: Array,
        key: Array,
    ) -> tuple[RandomWalkExplorer, Array]:
        """Return the next state, and each environment's random-walk or noisy greedy action."""
        num_envs = len(greedy_actions)
        # Sample once: each call to the generator costs a tenth of an online step.
        samples = jax.random.uniform(key, (num_envs, 2 + 2 * action_space.size), minval=1e-6)
        start_samples, length_samples = samples[:, 0], samples[:, 1]
        action_samples, noise_quantiles = jnp.split(samples[:, 2:], 2, axis=1)
        noise = jax.scipy.special.ndtri(noise_quantiles)

        progress = self.steps / config.exploration_steps
        walk_probability = jnp.maximum(1 - progress, config.min_walk_probability)
        length_range = config.max_walk_steps - config.min_walk_steps
        walk_lengths = config.min_walk_steps + length_samples * length_range
        walk_lengths = jnp.where(start_samples < walk_probability, walk_lengths, 0)
        remaining_steps = jnp.where(is_first, walk_lengths, self.remaining_walk_steps - 1)

        walk_std = jnp.where(action_space.is_angle, config.angle_walk_std, config.walk_std)
        walk_actions = action_space.project_action(self.walk_actions + walk_std * noise)
        walk_actions = jnp.where(is_first[:, None], 2 * action_samples - 1, walk_actions)

        is_walking = (remaining_steps > 0) | (self.steps < (config.random_steps or 0))
        noisy_actions = action_space.project_action(greedy_actions + config.action_noise * noise)
        steps = add_saturating(self.steps, num_envs)
        explorer = RandomWalkExplorer(steps, walk_actions, remaining_steps)
        return explorer, jnp.where(is_walking[:, None], walk_actions, noisy_actions)
