"""A bounded search for the constant actions that are best for some weights."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from steelyard.envs.spaces.actions import get_component_counts
from steelyard.envs.spaces.codec import Spaces
from steelyard.pareto.confidence import compute_mean
from steelyard.pareto.geometry import (
    compute_ranges,
    find_varying_objectives,
    non_dominated,
    scale_to_unit_range,
)

MIN_CANDIDATES = 9
MAX_CANDIDATES = 64
MAX_SEEDS = 16
_REFINEMENT_STEPS = (1 / 4, 1 / 8, 1 / 16)
"""In the agent's action range, [-1, 1]. The initial candidates on its diagonal are 1/2 apart."""
_MIN_RANGE_FRACTION = 0.05

type RunConstants = Callable[[np.ndarray, int], np.ndarray]
"""Maps (actions, k) to totals on the first k search seeds, (actions, k, m); NaN if unknown."""


class ConstantTable(NamedTuple):
    actions: np.ndarray
    """The agent's actions, one for each candidate."""
    totals: np.ndarray
    """Mean sums of rewards on common seeds, (candidates, m)."""

    def find_best(self, prices: np.ndarray) -> np.ndarray:
        """The best candidate for each row of `prices`."""
        return (prices @ (self.totals - self.totals.min(axis=0)).T).argmax(axis=1)

    def rank_winners(self, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The candidates that are best for some `prices`, and for what fraction; highest first."""
        winners, counts = np.unique(self.find_best(prices), return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return winners[order], counts[order] / len(prices)

    def compute_scale(self, policy_totals: np.ndarray) -> np.ndarray:
        """How far efficient behaviors differ in each objective.

        The rows of `policy_totals` share seeds, as the candidates do, so noise that no action
        affects adds to neither range.
        """
        # Quantized, so that a rounding error does not make a dominated candidate efficient.
        quantized = scale_to_unit_range(self.totals).round(3)
        ranges = np.maximum(
            _compute_spread(policy_totals), _compute_spread(self.totals[non_dominated(quantized)])
        )
        full_ranges = _compute_spread(self.totals)
        has_trade_off = (
            len(policy_totals) > 1 and (ranges > _MIN_RANGE_FRACTION * full_ranges).any()
        )
        ranges = np.maximum(ranges, (_MIN_RANGE_FRACTION if has_trade_off else 1) * full_ranges)
        return np.where(ranges > 0, ranges, compute_ranges(np.vstack([policy_totals, self.totals])))


def search_constants(
    spaces: Spaces,
    run_constants: RunConstants,
    episode_count: int,
    get_prices: Callable[[ConstantTable], np.ndarray],
) -> ConstantTable | None:
    """Takes about `episode_count` episodes. None if no candidate has finite totals."""
    if is_enumerable(spaces, episode_count):
        candidate_count = initial_count = spaces.action_count
        points = np.zeros((0, 0))
        actions = np.arange(candidate_count)
    else:
        candidate_count = int(np.clip(math.sqrt(8 * episode_count), MIN_CANDIDATES, MAX_CANDIDATES))
        initial_count = max(candidate_count // 2, 6)
        points = _select_new_points(spaces, _generate_points(spaces), [])[:initial_count]
        actions = _to_actions(spaces, points)
    seed_count = int(np.clip(episode_count // candidate_count, 1, MAX_SEEDS))
    if seed_count > 2:
        totals = run_constants(actions, 2)
        seed_count = 1 if np.array_equal(totals[:, 0], totals[:, 1]) else seed_count

    for rounds_left in range(len(_REFINEMENT_STEPS), -1, -1):
        totals = compute_mean(run_constants(actions, seed_count))
        valid = np.flatnonzero(np.isfinite(totals).all(axis=1))
        if not len(valid):
            return None
        table = ConstantTable(actions[valid], totals[valid])
        if not rounds_left or not len(points) or len(points) >= candidate_count:
            break
        # The first rounds get more, since a coarse grid between winners serves the most weights.
        new_count = math.ceil((candidate_count - len(points)) / min(rounds_left, 1.5))
        winners = points[valid[table.rank_winners(get_prices(table))[0]]]
        neighbors = _generate_neighbors(spaces, winners, _REFINEMENT_STEPS[-rounds_left])
        points = np.vstack([points, _select_new_points(spaces, neighbors, points)[:new_count]])
        actions = _to_actions(spaces, points)
    return table


def is_enumerable(spaces: Spaces, episode_count: int) -> bool:
    return 0 < spaces.action_count <= np.clip(episode_count, MIN_CANDIDATES, MAX_CANDIDATES)


def describe_constant(spaces: Spaces, action: Any) -> str:
    suffix = ", or the nearest allowed one" if spaces.has_action_masks else ""
    text = _format_element(spaces.decode_action(action), spaces.action_space)
    return f"always action {text}{suffix}"


def _format_element(element: Any, space: Any) -> str:
    if isinstance(space, gymnasium.spaces.Dict):
        texts = [f"{key!r}: {_format_element(element[key], space[key])}" for key in space]
        return f"{{{_join_truncated(texts)}}}"
    if isinstance(space, gymnasium.spaces.Tuple):
        texts = list(map(_format_element, element, space, strict=True))
        return f"({_join_truncated(texts)})"
    values = np.ravel(element)
    if values.dtype.kind == "f":  # Removes the rounding error of the mapping from [-1, 1].
        values = np.where(np.abs(values) < 1e-6 * np.ravel(space.high - space.low), 0, values)
    texts = [f"{value:.4g}" if values.dtype.kind == "f" else str(int(value)) for value in values]
    return texts[0] if len(texts) == 1 else f"[{_join_truncated(texts)}]"


def _join_truncated(texts: list[str]) -> str:
    return ", ".join(texts if len(texts) <= 8 else [*texts[:8], "..."])


def _compute_spread(totals: np.ndarray) -> np.ndarray:
    return np.ptp(totals, axis=0) * find_varying_objectives(totals)


def _generate_points(spaces: Spaces) -> np.ndarray:
    """Points of [-1, 1]^d in order of priority: midpoint, zero, bounds, diagonal, quasi-random."""
    size = spaces.action_size or len(get_component_counts(spaces.action_space))
    points = np.outer([0, 0, -1, 1, -0.5, 0.5], np.ones(size))
    if not spaces.is_discrete:
        points[1] = spaces.zero_action
    if size == 1:
        return np.vstack([points, [[-0.75], [0.75], [-0.25], [0.25]]])
    # An additive recurrence with irrational increments; the corners suit on-off actuators.
    increments = np.sqrt(np.arange(size) + np.pi) % 1
    spread = 2 * (np.outer(np.arange(1, MAX_CANDIDATES + 1), increments) % 1) - 1
    spread[::2] = np.sign(spread[::2])
    return np.vstack([points, spread])


def _generate_neighbors(spaces: Spaces, centers: np.ndarray, step: float) -> np.ndarray:
    """Steps along each axis from every center, then along the diagonal."""
    size = centers.shape[1]
    steps = np.full(size, step)
    if spaces.is_discrete:  # A shorter step would round to the same action.
        steps = np.maximum(steps, 2 / np.array(get_component_counts(spaces.action_space)))
    elif spaces.factored_actions:
        centers, counts = spaces.factored_actions.center_in_bins(centers), spaces.category_counts
        steps[size - len(counts) :] = np.maximum(step, 2 / np.array(counts))
    directions = np.vstack([np.eye(min(size, MAX_CANDIDATES), size), np.ones(size)]) * steps
    offsets = np.stack([directions, -directions], axis=1)
    neighbors = centers[None, :MAX_CANDIDATES, None] + offsets[:, None]
    return neighbors.reshape(-1, size).clip(-1, 1)


def _select_new_points(spaces: Spaces, points: np.ndarray, known: Any) -> np.ndarray:
    """Those of `points` whose action differs from all the earlier and the `known` ones."""
    combined = np.vstack([*known, points])
    part_values = spaces.to_part_values(_to_actions(spaces, combined))
    actions = np.hstack([values.reshape(len(combined), -1) for values in part_values])
    indices = np.sort(np.unique(actions, axis=0, return_index=True)[1])
    return combined[indices[indices >= len(known)]]


def _to_actions(spaces: Spaces, points: np.ndarray) -> np.ndarray:
    if not spaces.is_discrete:
        return points
    counts = get_component_counts(spaces.action_space)
    components = np.rint((points + 1) / 2 * (np.array(counts) - 1)).astype(int)
    return np.asarray(np.ravel_multi_index(tuple(components.T), counts))
