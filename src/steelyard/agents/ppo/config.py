"""The config of conditioned PPO."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

from msgspec import Meta

from steelyard.agents.neural.config import (
    NETWORK_OPTIONS,
    HiddenSizes,
    NeuralConfig,
    PositiveFraction,
)
from steelyard.agents.ppo.distribution import ActionLayout
from steelyard.config import Fraction, NonNegative, Positive
from steelyard.errors import SteelyardError
from steelyard.specs import RunSpec

TARGET_ITERATION_COUNT = 330
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 256, 8_192
MIN_ROLLOUT_LENGTH = 16
DEFAULT_GROUP_SIZE = 4
MAX_DEFAULT_EPOCHS = 6
MAX_PERIODIC_OBSERVATION_SIZE = 8
"""Periodic features of more components are overfitted."""
MIN_EPISODES_PER_ENV = 2
MAX_COVERED_EPISODE_LENGTH = 2_000
"""γ follows the episode length up to here. Beyond it, a long horizon mostly adds noise."""


@dataclass(frozen=True, kw_only=True)
class PPO(NeuralConfig):
    """Proximal policy optimization (Schulman et al., 2017), conditioned on the weights."""

    name = "ppo"
    action_type = "any"
    default_steps = 2_000_000
    default_gamma = 0.997
    architecture_options = (*NETWORK_OPTIONS, "initial_std")

    hidden: HiddenSizes | None = (64, 64)
    learning_rate: Positive | None = 3e-3
    final_rate_share: Fraction | None = 0.02
    """The final learning rate, as a fraction of `learning_rate`."""

    rollout_length: Annotated[int, Meta(ge=1, le=65_536)] | None = None
    """The steps of each environment between updates. None: as many as give about 330 updates, or
    up to twice that for an action of several components."""
    epochs: Annotated[int, Meta(ge=1, le=100)] | None = None
    """None: twice the square root of the number of action components, and at most 6."""
    minibatch_count: Annotated[int, Meta(ge=1, le=1_024)] = 8
    """The gradient steps in each epoch."""
    trace_decay: Fraction = 0.95
    """λ of generalized advantage estimation."""
    clip_range: PositiveFraction = 0.2
    """ε: a probability ratio outside 1 ± ε gives no further gradient."""
    target_kl: Positive = 0.15
    """The actor's learning rate is lowered while an update's KL divergence exceeds this."""
    initial_std: Annotated[float, Meta(ge=0.01, le=1.5)] | None = None
    """Of continuous actions, scaled to [-1, 1]. None: 0.6 over the fourth root of their number."""
    entropy_weight: NonNegative = 0.05
    """The initial coefficient of the mean entropy of the action's components."""
    final_entropy_fraction: PositiveFraction = 0.05
    """`entropy_weight` decays exponentially to this fraction of itself."""
    group_size: Annotated[int, Meta(ge=1, le=64)] | None = None
    """The number of environments with common seeds and weights, which must divide `copies`.
    None: 4, or else 2 or 1."""

    @property
    def updates_after_observe(self) -> bool:
        return True

    @property
    def seed_group_size(self) -> int:
        return self.group_size or 1

    def get_default_num_envs(self, steps: int) -> int:
        return DEFAULT_GROUP_SIZE * max(1, min(8, steps // 20_000))

    def choose_run_defaults(
        self, steps: int, measure_episode_length: Callable[[], float]
    ) -> tuple[float, int]:
        num_envs = self.get_default_num_envs(steps)
        if num_envs == DEFAULT_GROUP_SIZE:
            return self.default_gamma, num_envs
        length, gamma = measure_episode_length(), self.default_gamma
        if length <= MAX_COVERED_EPISODE_LENGTH:
            gamma = max(gamma, round(1 - 1 / length, 4))
        # Otherwise no environment might reach the later part of an episode.
        group_count = int(steps / (MIN_EPISODES_PER_ENV * length * DEFAULT_GROUP_SIZE))
        return gamma, min(num_envs, DEFAULT_GROUP_SIZE * max(group_count, 1))

    def resolve_defaults(self, run_spec: RunSpec) -> Self:
        if run_spec.num_envs % self.seed_group_size:
            raise SteelyardError(
                f"group_size={self.group_size} must divide copies={run_spec.num_envs}."
            )
        return super().resolve_defaults(run_spec)

    def get_defaults(self, run_spec: RunSpec) -> dict[str, Any]:
        layout = ActionLayout.from_spec(run_spec)
        # Each further component adds noise to the others' gradients.
        noise_factor = math.sqrt(layout.component_count)
        batch_size = (run_spec.steps or 500_000) / TARGET_ITERATION_COUNT / min(noise_factor, 2)
        batch_size = int(min(max(batch_size, MIN_BATCH_SIZE), MAX_BATCH_SIZE))
        defaults = super().get_defaults(run_spec)
        if run_spec.observation_shape[0] > MAX_PERIODIC_OBSERVATION_SIZE:
            defaults["periods"] = ()
        return defaults | {
            "rollout_length": max(batch_size // run_spec.num_envs // 8 * 8, MIN_ROLLOUT_LENGTH),
            "epochs": min(round(2 * noise_factor), MAX_DEFAULT_EPOCHS),
            "initial_std": max(round(0.6 / max(layout.value_count, 1) ** 0.25, 2), 0.2),
            "group_size": math.gcd(run_spec.num_envs, DEFAULT_GROUP_SIZE),
        }
