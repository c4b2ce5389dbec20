"""The input checks of `Policy.act` as a traceable predicate: the model's `valid` output."""

import itertools
from collections.abc import Iterator

import gymnasium
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.envs.spaces.codec import Spaces


def are_inputs_valid(
    spaces: Spaces, observation: Array, weights: Array, memory: Array, action_mask: Array
) -> Array:
    """Whether `Policy.act` accepts this sample. Every comparison is false for NaN."""
    valid = _is_in_range(weights, 0) & (weights > 0).any()
    if spaces.has_image_observations:
        valid &= _is_in_range(observation, 0, 255)
    else:
        valid &= _is_in_range(jnp.abs(observation), 0)
        for start, block_count, block_size in find_one_hot_blocks(spaces.observation_space):
            blocks = observation[start : start + block_count * block_size].reshape(-1, block_size)
            valid &= ((blocks == 0) | (blocks == 1)).all() & (blocks.sum(axis=1) == 1).all()
    if memory.size:
        valid &= _is_in_range(jnp.abs(memory), 0)
    if action_mask.size and spaces.has_factored_actions:
        components = gymnasium.spaces.MultiDiscrete(list(spaces.category_counts))
        for start, block_count, block_size in find_one_hot_blocks(components):
            flags = action_mask[start : start + block_count * block_size]
            valid &= flags.reshape(-1, block_size).any(axis=1).all()
    elif action_mask.size:
        valid &= action_mask.any()
    return valid


def find_one_hot_blocks(space: gymnasium.Space, start: int = 0) -> Iterator[tuple[int, int, int]]:
    """Start index, block count and block size of each run of equally sized one-hot blocks."""
    match space:
        case gymnasium.spaces.Discrete():
            yield start, 1, int(space.n)
        case gymnasium.spaces.MultiDiscrete():
            for block_size, run in itertools.groupby(space.nvec.ravel().tolist()):
                block_count = len(list(run))
                yield start, block_count, block_size
                start += block_count * block_size
        case gymnasium.spaces.Dict() | gymnasium.spaces.Tuple():
            for subspace in space.values() if isinstance(space, gymnasium.spaces.Dict) else space:
                yield from find_one_hot_blocks(subspace, start)
                start += int(gymnasium.spaces.flatdim(subspace))


def _is_in_range(values: Array, low: float, high: float = float(np.finfo(np.float32).max)) -> Array:
    return ((values >= low) & (values <= high)).all()
