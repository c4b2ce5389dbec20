"""Configs of the conditioned network and of its baselines, which are variations on it."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta

from steelyard.agents.neural.config import (
    NETWORK_OPTIONS,
    HiddenSizes,
    PositiveFraction,
    SequenceLength,
)
from steelyard.agents.off_policy.config import OffPolicyConfig
from steelyard.agents.off_policy.defaults import compute_schedule_speedup, compute_updates_per_step
from steelyard.agents.off_policy.relabeling import DEFAULT_WEIGHT_SOURCES, WeightSource
from steelyard.config import Count, Fraction, Positive
from steelyard.errors import SteelyardError
from steelyard.specs import RunSpec


@dataclass(frozen=True, kw_only=True)
class QConfig(OffPolicyConfig):
    """A run is *online* if it has external weights or no step budget: its policy counts all along.

    The defaults then favor stability and low regret, and otherwise the final policy.
    """

    hidden: HiddenSizes = (96, 96, 96)
    learning_rate: Positive = 1.5e-3
    weight_decay: Fraction | None = None
    """AdamW's decoupled weight decay, on kernels only. None: 0.2."""
    target_rate: PositiveFraction | None = None
    """τ, the Polyak averaging coefficient of the target network. None: 0.1, or 0.05 online."""
    target_period: Count = 1
    """Gradient steps between updates of the target network."""
    network: Literal["default", "paper"] = "default"
    """The paper's has its image encoder, concatenates the weights, and has two dueling streams."""
    update_rule: Literal["default", "paper"] = "default"
    """The paper's has its weight sources, an L1 loss, squared priorities and Nesterov SGD."""
    early_update_boost: Annotated[float, Meta(ge=0, le=100)] | None = None
    """`updates_per_step` is multiplied by 1 + this × the archive replay scale, which decays from 1,
    since early updates reduce regret most. None: 2 under external weights, otherwise 0."""

    segment: SequenceLength = 4
    """The length of the sampled sequences, over which λ-returns are computed."""
    trace_decay: Fraction = 0.9
    """λ after a greedy action."""
    stray_decay: Fraction = 0.5
    """λ after a non-greedy action. Above 0, it biases values downward."""
    final_stray_decay: Fraction | None = None
    """`stray_decay` moves linearly to this by half of the run. None: 0, or no change online."""
    vector_loss_weight: Fraction | None = None
    """The coefficient of the mean squared vector TD error, beside the squared scalarized one.
    None: 0.1, or 0.03 online."""
    action_gap: Annotated[float, Meta(ge=0, lt=1)] | None = None
    """α of advantage learning, which multiplies action gaps by 1 / (1 - α). None: 0.6, subject to
    `adaptive_loss`."""
    adaptive_loss: bool = True
    """In proportion to the fraction of episodes whose first observation is not in the trajectory
    archive, move `vector_loss_weight` to 0.3, `importance_exponent` to 1 and, if it is None,
    `action_gap` to 0.85."""

    exploration_schedule: Literal["linear", "sigmoid"] | None = None
    """How the archive replay scale decays from 1. "sigmoid" applies it to `final_exploration` too.
    None: "sigmoid" under external weights, otherwise "linear"."""
    exploration_speedup: Annotated[float, Meta(ge=0.001, le=1000)] | None = None
    """The sigmoid schedule runs this many times faster. None: √(steps / 30,000) under external
    weights, and at least 1."""
    exploration_share: PositiveFraction = 0.25
    """The fraction of the run over which epsilon decays from 1 to `final_exploration`."""
    final_exploration: Fraction = 0.1
    """The final epsilon."""
    per_episode_epsilon: bool = True
    """Raise epsilon to a random power in each episode, so that some episodes are nearly greedy."""
    holding: Fraction = 0.1
    """Action repeat: the probability that a random action is repeated for a random duration."""
    rehearsal: Fraction = 0.7
    """Archive replay: the initial probability that an episode replays an archived trajectory with
    one mutation."""
    cycle_removal: Fraction = 0.5
    """The fraction of archive replays that skip the trajectory's cycles."""
    archive_size: Annotated[int, Meta(ge=2, le=1024)] = 32
    """The number of weights for which the best trajectory is archived."""
    elite_fraction: Fraction | None = None
    """The initial fraction of archive replays that follow a single-objective elite. None: 0.25
    under external weights, otherwise 0.5."""
    explore_then_commit: bool | None = None
    """Separate exploration episodes from exploitation episodes, which follow the policy or repeat
    the best trajectory, whichever has less regret. None: on under external weights."""
    weight_exploration: Fraction = 0.5
    """With `explore_then_commit`, the fraction of exploration episodes that pursue other weights
    while the given ones are constant."""

    action_type = "discrete"
    architecture_options: ClassVar[tuple[str, ...] | None] = (*NETWORK_OPTIONS, "network")
    has_weight_input: ClassVar[bool] = True
    is_vector_valued: ClassVar[bool] = True
    paper_weight_sources: ClassVar[tuple[WeightSource, ...]]
    """The weights in the paper's loss: one term for each of these, for every transition."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.update_rule == "paper" and self.segment != 1:
            raise SteelyardError(
                f'update_rule="paper" uses one-step targets, but segment={self.segment}; '
                "pass segment=1."
            )
        if self.update_rule == "paper" and self.weight_decay:
            raise SteelyardError(
                f'update_rule="paper" has no weight decay; omit weight_decay={self.weight_decay}.'
            )

    def get_defaults(self, run_spec: RunSpec) -> dict[str, Any]:
        is_external = run_spec.has_external_weights
        defaults = super().get_defaults(run_spec) | {
            "weight_decay": None if self.update_rule == "paper" else 0.2,
            "early_update_boost": 2 if is_external else 0,
            "exploration_schedule": "sigmoid" if is_external else "linear",
            "exploration_speedup": compute_schedule_speedup(run_spec),
            "explore_then_commit": is_external,
            "elite_fraction": 0.25 if is_external else 0.5,
        }
        if is_external or run_spec.steps is None:
            return defaults | {
                "updates_per_step": compute_updates_per_step(run_spec, 0.6, 0.4),
                "target_rate": 0.05,
                "final_stray_decay": self.stray_decay,
                "vector_loss_weight": 0.03,
            }
        return defaults | {
            "updates_per_step": compute_updates_per_step(run_spec, 0.52, 0.4),
            "target_rate": 0.1,
            "final_stray_decay": 0,
            "vector_loss_weight": 0.1,
            "final_rate_share": 0.01,
            # A short run needs its full rate to find routes. A long one has time to fine-tune them.
            "learning_rate_power": min(max(math.sqrt(run_spec.steps / 100_000), 0.5), 2),
        }

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The settings of Abels et al. (2019), with none of this library's additions.

        Only the streams are narrower, to suit a CPU; theirs are `hidden=(512, 512, 512)`.
        """
        settings: dict[str, Any] = {
            "network": "paper",
            "update_rule": "paper",
            "hidden": (64, 64, 64),
            "periods": (),
            "normalise": False,
            "diverse": True,
            "capacity": 100_000,
            "batch_size": 64,
            "segment": 1,
            "updates_per_step": 0.25,
            "early_update_boost": 0,
            "warmup_steps": 100,
            "learning_rate": 0.02,
            "final_rate_share": 1,
            "target_rate": 1,
            "target_period": 38,
            "calibrate": False,
            "action_gap": 0,
            "adaptive_loss": False,
            "exploration_schedule": "linear",
            "exploration_share": 0.1,
            "final_exploration": 0.05,
            "per_episode_epsilon": False,
            "holding": 0,
            "rehearsal": 0,
            "cycle_removal": 0,
            "explore_then_commit": False,
        }
        return cls(**settings | changes)

    @property
    def weight_sources(self) -> tuple[WeightSource, ...]:
        return self.paper_weight_sources

    @property
    def is_weight_conditioned(self) -> bool:
        return self.has_weight_input or self.is_vector_valued


@dataclass(frozen=True, kw_only=True)
class CN(QConfig):
    """The conditioned network: trained on the active weights and on others."""

    name = "cn"
    paper_weight_sources = ("active", "past")

    @property
    def weight_sources(self) -> tuple[WeightSource, ...]:
        return self.paper_weight_sources if self.update_rule == "paper" else DEFAULT_WEIGHT_SOURCES


@dataclass(frozen=True, kw_only=True)
class CNActive(QConfig):
    """The conditioned network, trained on the active weights only."""

    name = "cn-active"
    paper_weight_sources = ("active", "active")


@dataclass(frozen=True, kw_only=True)
class CNUVFA(QConfig):
    """The conditioned network, trained on weights sampled from all that it has encountered."""

    name = "cn-uvfa"
    paper_weight_sources = ("encountered", "encountered")


@dataclass(frozen=True, kw_only=True)
class UVFA(QConfig):
    """A conditioned network with one scalarized value for each action."""

    name = "uvfa"
    is_vector_valued = False
    paper_weight_sources = ("active", "past")


@dataclass(frozen=True, kw_only=True)
class MO(QConfig):
    """Vector values from a network that has no weight input."""

    name = "mo"
    has_weight_input = False
    paper_weight_sources = ("active",)


@dataclass(frozen=True, kw_only=True)
class MN(MO):
    """Multi-network: `mo` with a store of policies, each the best for some weights."""

    name = "mn"
    architecture_options = None  # Its policy lacks the weights that each network is assigned to.
    stored_policies: Annotated[int, Meta(ge=1, le=256)] = 16
    """The store's capacity. When it is full, the policy with the fewest weights is evicted."""

    @property
    def can_defer_observe(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class Scalarized(QConfig):
    """Single-objective deep Q-learning on the reward scalarized by the active weights."""

    name = "scalarized"
    has_weight_input = False
    is_vector_valued = False
    paper_weight_sources = ("active",)
