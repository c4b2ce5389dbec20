"""Curves of the training episodes. Their size is independent of the length of the episode log."""

from typing import Any

import numpy as np

from steelyard.formatting import to_nullable_list
from steelyard.storage.episodes import EpisodeLog

MIN_CURVE_POINTS = 20
MAX_CURVE_POINTS = 150
EPISODES_PER_CURVE_POINT = 20


def compute_curves(log: EpisodeLog) -> dict[str, Any]:
    """Mean utility and regret in bins of equally many training steps."""
    bin_count = np.clip(len(log) // EPISODES_PER_CURVE_POINT, MIN_CURVE_POINTS, MAX_CURVE_POINTS)
    bin_indices = np.maximum(log.step - 1, 0) * bin_count // max(log.step.max(initial=1), 1)
    bin_sizes = np.bincount(bin_indices)

    def compute_means(values: np.ndarray) -> list[float | None]:
        return to_nullable_list(
            np.bincount(bin_indices, values)[bin_sizes > 0] / bin_sizes[bin_sizes > 0]
        )

    return {
        "step": compute_means(log.step),
        "utility": compute_means(log.utility),
        "regret": None if log.regret is None else compute_means(log.regret),
    }
