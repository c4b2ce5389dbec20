"""Static descriptions of a task and of a run. They are hashable and serializable as JSON."""

from dataclasses import dataclass
from typing import Literal

_MAX_LOW_DIMENSIONAL_SIZE = 64

WarmStart = Literal["policy", "policy_and_critic"]


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """The shapes of the observations, actions and rewards that an agent receives and produces.

    Observations are flat float32 vectors, or uint8 images of shape (height, width, channels).
    Discrete actions are int32 indices from 0; continuous ones are float32 vectors in [-1, 1].
    """

    observation_shape: tuple[int, ...]
    objective_count: int
    action_count: int = 0
    """The number of discrete actions; 0 when actions are continuous."""
    action_size: int = 0
    """The length of a continuous action; 0 when actions are discrete."""
    angles: tuple[int, ...] = ()
    """Indices of the periodic components of a continuous action, for which -1 equals 1."""
    category_counts: tuple[int, ...] = ()
    """The number of values of each categorical component of an action. A discrete action is their
    row-major index. In a vector they come last, and value k of n is the center of bin k of [-1, 1].
    """
    has_action_masks: bool = False
    """Whether the environment provides a mask of the allowed discrete actions."""

    @property
    def is_discrete(self) -> bool:
        return self.action_count > 0

    @property
    def has_image_observations(self) -> bool:
        return len(self.observation_shape) == 3

    @property
    def is_low_dimensional(self) -> bool:
        """Whether an observation is a vector of at most 64 components."""
        return (
            not self.has_image_observations
            and self.observation_shape[0] <= _MAX_LOW_DIMENSIONAL_SIZE
        )

    @property
    def mask_size(self) -> int:
        """A flag for each discrete action, or else for each value of each categorical component."""
        return (self.action_count or sum(self.category_counts)) if self.has_action_masks else 0


@dataclass(frozen=True, kw_only=True)
class RunSpec(TaskSpec):
    """A task, and the settings of the run that an agent is built for."""

    gamma: float
    num_envs: int = 1
    steps: int | None = None
    """The step budget, summed over all environments; None for an unbounded run."""
    has_external_weights: bool = False
    """Whether the caller's schedule sets the training weights, instead of random sampling."""
    warm_start: WarmStart | None = None
    """What the agent takes from an earlier run; None if it starts from random parameters."""
