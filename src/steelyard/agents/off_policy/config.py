"""The config fields that the Q-learners and the soft actor-critic share."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from steelyard.agents.neural.config import NeuralConfig, PositiveFraction, Size
from steelyard.agents.off_policy.defaults import compute_schedule_speedup, get_replay_defaults
from steelyard.config import Fraction
from steelyard.specs import RunSpec


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(NeuralConfig):
    replay: Literal["uniform", "prioritized"] = "prioritized"
    importance_exponent: Fraction = 0.7
    """β of prioritized replay: 1 corrects all of the sampling bias, and 0 none. Without the
    correction, rare large penalties would be overweighted."""
    diverse: bool | None = None
    """Reserve half of the buffer for episodes with diverse returns. None: on if the buffer can
    fill, unless it is sized to hold only recent steps."""
    capacity: Annotated[int, Meta(ge=64, le=2**30)] | None = None
    """The buffer's size in steps. None: the whole run, or for `cac` under random weights its
    latest fifth, clipped to between 100,000 and a million; 100,000 for images."""
    batch_size: Size = 128
    """Transitions in each gradient step."""
    updates_per_step: Annotated[float, Meta(ge=0.001, le=1000)] | None = None
    """Gradient steps for each environment step. None: decreases with the length of the run."""
    warmup_steps: Annotated[int, Meta(ge=0, le=2**30)] | None = None
    """Steps before learning starts. Their actions are uniformly random, except in a warm start."""
    target_rate: PositiveFraction | None
    """τ, the Polyak averaging coefficient of the target network."""
    calibrate: bool = True
    """After training, test whether nearby weights serve some requests better."""

    recent_fraction: ClassVar[float | None] = None
    """The fraction of a run to store under random weights, where old steps add little coverage."""

    @property
    def uses_calibration(self) -> bool:
        return self.calibrate and self.is_weight_conditioned

    @property
    def can_defer_observe(self) -> bool:
        return not self.memory and self.frames == 1

    def get_defaults(self, run_spec: RunSpec) -> dict[str, Any]:
        return {
            **super().get_defaults(run_spec),
            **get_replay_defaults(run_spec, self.capacity, self.recent_fraction),
            "normalization_fraction": 0.5 / compute_schedule_speedup(run_spec),
        }
