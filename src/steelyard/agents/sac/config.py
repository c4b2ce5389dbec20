"""The config of the conditioned actor-critic."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from steelyard.agents.neural.config import HiddenSizes, Periods, PositiveFraction
from steelyard.agents.off_policy.config import OffPolicyConfig
from steelyard.agents.off_policy.defaults import compute_updates_per_step
from steelyard.config import Fraction, Positive
from steelyard.specs import RunSpec

# Up to this budget, a narrow network learns as much as a wide one, in half the time.
MAX_SHORT_RUN_STEPS = 20_000


@dataclass(frozen=True, kw_only=True)
class CAC(OffPolicyConfig):
    """The conditioned actor-critic, for continuous actions: SAC with a vector critic."""

    name = "cac"
    action_type = "continuous"
    recent_fraction = 0.2

    hidden: HiddenSizes | None = None
    """The sizes of the hidden layers. None: two of 128, or of 64 for a run of up to 20,000 steps
    on low-dimensional observations."""
    periods: Periods | None = ()
    learning_rate: Positive | None = None
    """None: 0.001; up to 0.004 for a run under 200,000 steps on low-dimensional observations."""
    target_rate: PositiveFraction = 0.02
    weight_decay: Fraction = 0.02
    """AdamW's decoupled weight decay, on kernels only."""
    vector_loss_weight: Fraction = 0.03
    """The coefficient of the mean squared vector TD error, beside the squared scalarized one."""
    caution: Fraction | None = None
    """Pessimism: targets interpolate from the twin critics' mean (0) to their minimum (1).
    None: 0 until an episode has terminated, and then 0.5."""
    initial_temperature: Annotated[float, Meta(ge=1e-6, le=100)] = 0.01
    """The initial coefficient of the entropy in the actor's loss."""
    target_entropy: Annotated[float, Meta(ge=-100, le=math.log(2))] = -1.0
    """The entropy that the temperature is tuned for, in nats for each action dimension."""

    def get_defaults(self, run_spec: RunSpec) -> dict[str, Any]:
        steps = run_spec.steps if run_spec.is_low_dimensional and run_spec.steps else math.inf
        # At a long run's learning rate, a short run often ends in the first safe local optimum.
        learning_rate = max(round(4e-3 * min(MAX_SHORT_RUN_STEPS / steps, 1) ** 0.6, 4), 1e-3)
        return super().get_defaults(run_spec) | {
            "hidden": (64, 64) if steps <= MAX_SHORT_RUN_STEPS else (128, 128),
            "learning_rate": learning_rate,
            "updates_per_step": compute_updates_per_step(run_spec, 1.0, 0.3),
        }
