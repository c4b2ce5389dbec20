"""Short, seeded rollouts of random actions, whose traces can be compared."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from steelyard.envs.gymnasium_api import get_episode_seed
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.vector.subprocess_env import SubprocessVectorEnv
from steelyard.envs.vector.sync_env import SyncVectorEnv

MAX_STEPS = 24
MAX_EPISODES = 8
MAX_TRACED_COMPONENTS = 4096
"""Larger observations are subsampled."""


def sample_agent_action(spaces: Spaces, mask: np.ndarray, generator: np.random.Generator) -> Any:
    """A uniformly sampled action in the agent's encoding, among those that `mask` allows."""
    if spaces.has_action_masks and spaces.factored_actions:
        return spaces.factored_actions.sample_allowed(mask, generator)
    if spaces.has_action_masks:
        return generator.choice(np.flatnonzero(mask))
    if spaces.is_discrete:
        return generator.integers(spaces.action_count)
    return generator.uniform(-1, 1, spaces.action_size)


def sample_action(spaces: Spaces, mask: np.ndarray, generator: np.random.Generator) -> Any:
    """`sample_agent_action`, as an element of the action space."""
    return spaces.decode_action(sample_agent_action(spaces, mask, generator))


def generate_rollout(
    backend: SyncVectorEnv | SubprocessVectorEnv,
    spaces: Spaces,
    env_index: int,
    seed_index: int,
    preserve_random: bool = False,
) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Yields `(observation, reward and flags, is_done)` for each reset and step, indefinitely."""
    generator, indices = np.random.default_rng(seed_index), [env_index]
    options = {"preserve_random": preserve_random}
    for episode_index in count(seed_index * MAX_EPISODES):
        seed = get_episode_seed(episode_index)
        observations, masks, _ = backend.reset(indices, [seed], [None], **options)
        yield observations[0], np.zeros(len(spaces.objectives) + 2), False
        is_done = False
        while not is_done:
            action = sample_action(spaces, masks[0], generator)
            observations, rewards, terminated, truncated, masks, errors = backend.step(
                indices, [action], [None], **options
            )
            is_done = bool(terminated[0] or truncated[0] or errors)
            yield observations[0], np.concatenate([rewards[0], terminated, truncated]), is_done


def record_trace(
    backend: SyncVectorEnv | SubprocessVectorEnv,
    spaces: Spaces,
    before_step: Callable[[], object] | None = None,
    env_index: int = 0,
) -> np.ndarray:
    """One row for each reset and step of an instance, padded with infinity.

    `before_step` is called before each step.
    """
    rows, episode_count = [], 0
    for observation, results, is_done in generate_rollout(backend, spaces, env_index, seed_index=0):
        stride = -(-observation.size // MAX_TRACED_COMPONENTS)
        rows.append(np.concatenate([observation.ravel()[::stride], results]))
        episode_count += is_done
        if len(rows) > MAX_STEPS or episode_count == MAX_EPISODES:
            break
        if before_step and not is_done:
            before_step()
    return np.pad(rows, [(0, MAX_STEPS + 1 - len(rows)), (0, 0)], constant_values=np.inf)
