"""Converts the batched observations, masks, rewards and actions of a `VectorEnv`.

A batch in an unusual layout is converted row by row, which also gives the errors for invalid ones.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary, Tuple

from steelyard.envs.spaces.actions import get_component_counts
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.factored_actions import find_parts
from steelyard.envs.spaces.objectives import get_reward_specs
from steelyard.envs.spaces.observations import CONVERSION_ERRORS, list_subspaces
from steelyard.envs.spaces.rewards import RewardReader
from steelyard.errors import SteelyardError


def select_row(batch: Any, row: int) -> Any:
    """Omits an `info` key for which Gymnasium's flags, under "_key", are false in this row."""
    if isinstance(batch, Mapping):
        return {
            key: select_row(value, row)
            for key, value in batch.items()
            if not (str(key).startswith("_") and key[1:] in batch)
            and (f"_{key}" not in batch or batch[f"_{key}"][row])
        }
    if isinstance(batch, tuple):
        return tuple(select_row(part, row) for part in batch)
    try:
        return batch[row]
    except TypeError, IndexError:  # Not batched.
        return batch


def encode_observations(spaces: Spaces, batch: Any, rows: np.ndarray, step: int | None) -> Any:
    """A new array of uint8 images, or else of float64, in which float32 overflow is detectable."""
    shape = (len(rows), *spaces.observation_shape)
    try:
        if spaces.image_axes is None:
            parts = list(_flatten_parts(spaces.observation_space, batch, rows))
            return np.concatenate(parts, axis=1, dtype=np.float64)
        images = _select_numbers(batch, rows, spaces.observation_space.shape or ())
        if images.dtype == np.uint8:
            return images.transpose(0, *(axis + 1 for axis in spaces.image_axes)).reshape(shape)
    except CONVERSION_ERRORS:
        pass
    encoded = np.empty(shape, np.uint8 if spaces.has_image_observations else np.float64)
    for row, out in zip(rows.tolist(), encoded, strict=True):
        spaces.encode_observation_into(select_row(batch, row), out, step)
    return encoded


def _flatten_parts(space: Any, batch: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
    if isinstance(space, Dict | Tuple):
        for key, subspace in list_subspaces(space):
            yield from _flatten_parts(subspace, batch[key], rows)
        return
    values = _select_numbers(batch, rows, space.shape).reshape(len(rows), math.prod(space.shape))
    if isinstance(space, Box | MultiBinary):
        yield values
        return
    categories = values - np.ravel(space.start)
    for column, count in zip(categories.T, get_component_counts(space), strict=True):
        one_hot = column[:, None] == np.arange(count)
        if not one_hot.any(axis=1).all():
            raise ValueError("a category is out of range")
        yield one_hot


def _select_numbers(batch: Any, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(batch)
    if array.dtype.kind not in "fiub":
        raise TypeError("the batch is not a numeric array")
    if [n for n in array.shape[1:] if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"expected rows of shape {shape}")
    return array[rows].reshape(len(rows), *shape)


def read_quantities(
    spaces: Spaces, rewards: np.ndarray, info: Mapping[str, Any], rows: np.ndarray, step: int | None
) -> np.ndarray:
    """(rows, objectives), in their natural signs."""
    specs = spaces.objective_specs
    quantities = np.empty((len(rows), len(specs)))
    try:
        if count := len(get_reward_specs(specs)):
            is_component = [spec.info_key is None for spec in specs]
            quantities[:, is_component] = _select_numbers(rewards, rows, (count,))
        for column, spec in enumerate(specs):
            if (key := spec.info_key) is not None:
                if f"_{key}" in info and not np.asarray(info[f"_{key}"])[rows].all():
                    raise KeyError(key)
                quantities[:, column] = _select_numbers(info[key], rows, ())
    except CONVERSION_ERRORS:
        reader = RewardReader(specs)
        for index, row in enumerate(rows.tolist()):
            quantities[index] = reader.read_quantities(rewards[row], select_row(info, row), step)
    return quantities


def parse_masks(spaces: Spaces, batch: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The masks, and a flag for each row that is invalid or empty, and so allows every action."""
    if batch is None or not spaces.has_action_masks:
        return np.ones((row_count, spaces.mask_size), bool), np.zeros(row_count, bool)
    try:
        flags = _flatten_masks(spaces, batch, row_count)
    except CONVERSION_ERRORS:
        masks, is_invalid = parse_masks(spaces, None, row_count)
        for row in range(row_count):
            try:
                masks[row] = spaces.parse_mask(select_row(batch, row))
            except SteelyardError:
                is_invalid[row] = True
        return masks, is_invalid
    masks = flags.astype(bool)
    is_invalid = (masks != flags).any(axis=1)
    for component in _split_components(spaces, masks):
        is_invalid |= ~component.any(axis=1)
    masks[is_invalid] = True
    return masks, is_invalid


def _flatten_masks(spaces: Spaces, batch: Any, row_count: int) -> np.ndarray:
    """Raises unless `batch` is the agent's flags, whole or divided among the parts of a Dict."""
    rows, space = np.arange(row_count), spaces.action_space
    if spaces.is_discrete and sum(spaces.category_counts) == spaces.action_count:
        raise ValueError("the flags may be for each component")
    if isinstance(batch, tuple | list) or isinstance(space, MultiBinary):
        raise TypeError("the layout depends on the space")
    if not isinstance(batch, Mapping) or not isinstance(space, Dict):
        return _select_numbers(batch, rows, (spaces.mask_size,))
    masked_parts = {key: part for key, part in space.items() if not isinstance(part, Box)}
    if not all(
        key in masked_parts or (key[1:] in masked_parts and np.all(batch[key])) for key in batch
    ) or any(isinstance(part, Dict | Tuple | MultiBinary) for part in masked_parts.values()):
        raise TypeError("the mask is nested, or is missing in some rows")
    sizes = {key: sum(get_component_counts(part)) for key, part in masked_parts.items()}
    return np.hstack(
        [
            _select_numbers(batch[key], rows, (size,))
            if key in batch
            else np.ones((row_count, size))
            for key, size in sizes.items()
        ]
    )


def _split_components(spaces: Spaces, masks: np.ndarray) -> list[np.ndarray]:
    if not spaces.has_factored_actions:
        return [masks]
    return np.split(masks, np.cumsum(spaces.category_counts)[:-1], axis=1)


def find_allowed_actions(spaces: Spaces, masks: np.ndarray, preferred: Any) -> np.ndarray:
    """The agent's action `preferred` for each row; with masks, the next allowed categories."""
    actions = np.repeat(np.asarray(preferred)[None], len(masks), axis=0)
    if not spaces.has_action_masks:
        return actions
    if spaces.is_discrete:
        return _find_next_allowed(masks, int(preferred))
    counts = spaces.category_counts
    for column, component in enumerate(_split_components(spaces, masks), -len(counts)):
        count = counts[column]
        categories = _find_next_allowed(component, int((preferred[column] + 1) * count / 2))
        actions[:, column] = (2 * categories + 1) / count - 1
    return actions


def _find_next_allowed(masks: np.ndarray, start: int) -> np.ndarray:
    return (np.roll(masks, -start, axis=1).argmax(axis=1) + start) % masks.shape[1]


def to_part_batches(spaces: Spaces, actions: np.ndarray) -> list[np.ndarray]:
    """The agent's actions as one new array for each of `find_parts(action_space)`."""
    parts = zip(find_parts(spaces.action_space), spaces.to_part_values(actions), strict=True)
    return [values.astype(part.space.dtype) for part, values in parts]


def assemble_batch(space: Space, part_batches: Sequence[np.ndarray]) -> Any:
    """An element of `gymnasium.vector.utils.batch_space(space)`."""
    remaining = iter(part_batches)

    def assemble_subspace(subspace: Space) -> Any:
        if isinstance(subspace, Dict):
            return {key: assemble_subspace(item) for key, item in subspace.items()}
        if isinstance(subspace, Tuple):
            return tuple(map(assemble_subspace, subspace.spaces))
        return next(remaining)

    return assemble_subspace(space)
