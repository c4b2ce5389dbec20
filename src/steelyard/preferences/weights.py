"""Weight vectors: validation, quasi-random sampling of the simplex, and unit conversion."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from steelyard.errors import SteelyardError, make_unknown_name_error


def make_default_names(count: int) -> tuple[str, ...]:
    return tuple(f"objective_{index}" for index in range(count))


def parse_weights(weights: Any, objectives: tuple[str, ...], dtype: Any = np.float32) -> np.ndarray:
    """Converts a sequence, or a mapping from objective name to number, to an array of sum 1."""
    ordered = _order_by_objective(weights, objectives) if isinstance(weights, Mapping) else weights
    try:
        array = np.asarray(ordered, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        raise _make_weights_error(weights, "they are not a list of numbers", objectives) from None
    if array.shape != (len(objectives),):
        cause = f"there are {len(array)}" if array.ndim == 1 else "they are not a flat list"
        raise _make_weights_error(weights, f"{cause}, and {len(objectives)} are needed", objectives)

    # For so few numbers, Python floats are several times faster than NumPy.
    values = array.tolist()
    for name, value in zip(objectives, values, strict=True):
        if not 0 <= value < math.inf:
            raise _make_weights_error(weights, f"the weight of {name!r} is {value}", objectives)
    largest = max(values)
    if largest == 0:
        raise _make_weights_error(weights, "they are all zero", objectives)
    ratios = [value / largest for value in values]  # So that the sum cannot overflow.
    total = sum(ratios)
    return np.array([ratio / total for ratio in ratios], dtype)


def _order_by_objective(weights: Mapping[Any, Any], objectives: tuple[str, ...]) -> list[Any]:
    for name in weights:
        if name not in objectives:
            raise SteelyardError(
                f"{make_unknown_name_error('objective', name, objectives)} "
                f"The objectives are {list(objectives)}."
            )
    return [weights.get(name, 0) for name in objectives]


def _make_weights_error(weights: Any, cause: str, objectives: tuple[str, ...]) -> SteelyardError:
    return SteelyardError(
        f"Cannot use the weights {weights!r:.200}: {cause}. Give one finite, non-negative number "
        f"for each of the objectives {list(objectives)}, with at least one above zero."
    )


def generate_simplex_weights(count: int, objective_count: int, seed: int = 0) -> np.ndarray:
    """Quasi-random weights, uniform on the simplex. Every prefix of the rows is uniform too."""
    generator = np.random.default_rng(seed)
    weights = np.empty((count, objective_count))
    remainder = np.ones(count)
    for column, base in zip(range(objective_count - 1), _generate_primes(), strict=False):
        # Stick breaking: each weight's fraction of `remainder` is Beta(1, later columns).
        remaining_fraction = _generate_scrambled_halton(count, base, generator) ** (
            1 / (objective_count - 1 - column)
        )
        weights[:, column] = remainder * (1 - remaining_fraction)
        remainder = remainder * remaining_fraction
    weights[:, -1] = remainder
    return weights.astype(np.float32)


def _generate_scrambled_halton(count: int, base: int, generator: np.random.Generator) -> np.ndarray:
    # `scipy.stats.qmc` would add a second of imports to every command.
    indices, points = np.arange(count), np.zeros(count)
    for digit_index in range(1, math.ceil(30 / math.log2(base)) + 1):
        indices, digits = np.divmod(indices, base)
        points += generator.permutation(base)[digits] / base**digit_index
    return points


def _generate_primes() -> Iterator[int]:
    return (n for n in itertools.count(2) if all(n % d for d in range(2, math.isqrt(n) + 1)))


def to_user_units(scaled: Any, scale: Any) -> Any:
    """Weights on raw rewards that rank policies as `scaled` does on rewards divided by `scale`.

    Like its inverse, this accepts NumPy or JAX arrays, with objectives along the last axis.
    """
    return _normalize(scaled / scale)


def to_scaled_units(weights: Any, scale: Any) -> Any:
    """The inverse of `to_user_units`."""
    return _normalize(weights * scale)


def bias_toward_corners(weights: Any, uniform_samples: Any) -> Any:
    """Raises each row of `weights` to the power 1 + 3u² and normalizes it, for u in [0, 1).

    Training weights are sampled in scaled units, where typical weights in the user's units may
    lie near a vertex or an edge of the simplex.
    """
    return _normalize(weights ** (1 + 3 * uniform_samples[..., None] ** 2))


def _normalize(weights: Any) -> Any:
    return weights / weights.sum(axis=-1, keepdims=True)
