"""The result of `train`, `resume` and `load_run`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from steelyard.pareto.baseline import Baseline
from steelyard.pareto.diagnosis import Diagnosis
from steelyard.pareto.front import Front
from steelyard.policy.policy import Policy
from steelyard.storage.episodes import EpisodeLog


@dataclass(frozen=True, eq=False)
class Run:
    policy: Policy
    front: Front | None
    """None with `evaluate=False`, or if no episode fitted in `evaluation_budget`."""
    episodes: EpisodeLog = field(repr=False)
    steps: int
    """Environment steps taken in training."""
    evaluation_steps: int
    """Additional environment steps taken in all evaluation, baselines included."""
    seconds: float
    """Time spent training, compilation included."""
    out: Path | None
    """The run directory."""
    state: Any = field(repr=False)
    """The agent's final state; None from `load_run`."""
    dropped_episodes: int = 0
    """Training episodes dropped for a NaN or infinite reward or observation."""
    metrics: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """The columns of metrics.csv: "step", "update_count" and the agent's training metrics."""
    diagnosis: Diagnosis | None = None
    """None unless the run ended with an evaluation."""

    @property
    def baselines(self) -> Mapping[str, Baseline]:
        """By name, measured on the same seeds as the policy. Empty without a front."""
        return {} if self.front is None else self.front.baselines
