"""RC-ADP's options and its three presets."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta

from steelyard.agents.base import AgentConfig
from steelyard.config import Count, Fraction, NonNegative, Positive
from steelyard.errors import SteelyardError
from steelyard.nets.reservoir import PositiveFraction, ReservoirSize
from steelyard.specs import RunSpec

MAX_INPUT_SIZE = 2_000
_ONLINE_GAMMA = 0.8
"""One TD update propagates values fewer steps than value iteration, so its horizon is shorter."""
_MODE_SPECIFIC_OPTIONS = {
    ("learning", "fitted"): (
        "anchors",
        "capacity",
        "refit_steps",
        "candidate_count",
        "sarsa_fraction",
        "min_sweeps",
        "max_sweeps",
    ),
    ("learning", "online"): ("forgetting", "stop_at"),
    ("actor", "lookahead"): ("action_scale",),
    ("actor", "incremental"): ("step_size",),
}


@dataclass(frozen=True, kw_only=True)
class RCADP(AgentConfig):
    """By default one critic for all weights; see also `online()` and `paper()`."""

    name: ClassVar[str] = "rc-adp"
    action_type: ClassVar[Literal["discrete", "continuous"]] = "continuous"
    default_gamma: ClassVar[float] = 0.85
    default_steps: ClassVar[int] = 10_000

    learning: Literal["fitted", "online"] = "fitted"
    """Fitted value iteration on stored transitions, or recursive least squares at every step."""
    actor: Literal["lookahead", "steepest", "incremental"] = "lookahead"
    """Maximize the critic, maximize its linearization, or take one gradient step on the action."""
    size: ReservoirSize = 300
    """The number of reservoir units."""
    spectral_radius: NonNegative = 0.2
    connectivity: PositiveFraction = 0.3
    """The fraction of nonzero entries in the recurrent matrix."""
    input_connectivity: PositiveFraction = 1.0
    """The fraction of nonzero entries in the input matrix."""
    input_scale: Positive = 3.5
    """The input matrix's range, which is divided by the square root of the observation size."""
    bias_scale: NonNegative = 3.5
    action_scale: Positive = 6.0
    """The same as `input_scale` for the action, which is an input with the lookahead actor only."""
    ridge: Positive = 2.0
    """The readout's L2 penalty. Online, the initial covariance is the identity divided by it."""
    model_ridge: Positive = 1.0
    """The L2 penalty of the transition model, which estimates ds/da."""

    random_steps: Count | None = None
    """Initial random steps. None: `refit_steps`; online, a fifth of the run, up to 2,001."""
    exploration_steps: Count = 10_000
    """Steps in which the probability that an episode starts with a random walk decays to 0."""
    min_walk_probability: Fraction = 0.2
    """The lower bound of that probability."""
    min_walk_steps: Count = 5
    max_walk_steps: Count = 30
    """The length of a random walk is uniform between `min_walk_steps` and this."""
    walk_std: NonNegative = 0.4
    """The std of a random walk's increments. Actions must vary for their effect to be estimated."""
    angle_walk_std: NonNegative = 0.1
    """The same for angles. It is lower because a heading must persist to cover any distance."""
    action_noise: NonNegative = 0.22
    """The std of the Gaussian noise on greedy actions, which are in [-1, 1]."""

    anchors: Count | None = None
    """Fitted: the number of weight vectors with their own readouts. None: objectives plus four."""
    capacity: Count | None = None
    """Fitted: the number of stored transitions. None: 10,000, or all of a shorter run."""
    refit_steps: Count | None = None
    """Fitted: steps between fits. None: `capacity // 3 + 1`."""
    candidate_count: Annotated[int, Meta(ge=2, le=1_000)] = 7
    """Fitted: the next actions over which a backup maximizes, including the one that was taken."""
    sarsa_fraction: Fraction = 0.3
    """Fitted: interpolates the backup from the greedy next action (0) to the one taken (1).

    A pure maximum accumulates regression errors into false peaks over long horizons, whereas data
    constrains the value of the action taken. It is ignored when rewards depend on the action.
    """
    min_sweeps: Count = 30
    max_sweeps: Count = 200
    """Fitted: a fit runs `3 / (1 - gamma)` sweeps, clipped to `min_sweeps` and this."""

    forgetting: Annotated[float, Meta(ge=0.9, le=1)] = 0.999
    """Online: the forgetting factor of recursive least squares, per step."""
    step_size: Positive = 0.15
    """The incremental actor's δ, for rewards in units of their standard deviation."""
    stop_at: Fraction | None = None
    """Online: treat this fraction of the highest scalarized reward so far as a termination."""

    @classmethod
    def online(cls, **changes: Any) -> Self:
        """Updates the critic at every step, for the current weights only."""
        preset = cls(
            learning="online",
            actor="steepest",
            size=500,
            spectral_radius=0.65,
            input_scale=1.5,
            bias_scale=1.0,
            ridge=10.0,
            exploration_steps=5_000,
        )
        return preset.replace(**changes)

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """As published: eq. 17's actor, no bias or forgetting, and termination at the target."""
        preset = cls.online(
            actor="incremental", input_connectivity=0.2, bias_scale=0.0, forgetting=1.0, stop_at=0.8
        )
        return preset.replace(**changes)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learning == "online":
            object.__setattr__(self, "default_gamma", _ONLINE_GAMMA)
        for (mode_option, mode), options in _MODE_SPECIFIC_OPTIONS.items():
            for option in options:
                is_default = getattr(self, option) == getattr(RCADP, option)
                if not is_default and getattr(self, mode_option) != mode:
                    raise SteelyardError(
                        f"rc-adp would ignore {option}, which requires {mode_option}={mode!r}. "
                        f"Omit {option}, or change {mode_option}."
                    )
        if self.learning == "fitted" and self.actor != "lookahead":
            raise SteelyardError(
                f"actor={self.actor!r} requires learning='online'. Start from RCADP.online()."
            )
        for name in ("walk_steps", "sweeps"):
            minimum, maximum = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if minimum > maximum:
                raise SteelyardError(f"min_{name}={minimum} must not exceed max_{name}={maximum}.")

    def get_default_num_envs(self, steps: int) -> int:
        return 1 if self.learning == "online" else max(1, min(4, steps // 2_500))

    def resolve_defaults(self, run_spec: RunSpec) -> Self:
        _check_task_is_supported(run_spec)
        steps = min(run_spec.steps or 10_000, 10_000)
        if self.learning == "online":
            return self.replace(random_steps=self.random_steps or steps // 5 + 1)
        capacity = self.capacity or steps
        refit_steps = self.refit_steps or capacity // 3 + 1
        return self.replace(
            random_steps=self.random_steps or refit_steps,
            anchors=self.anchors or run_spec.objective_count + 4,
            capacity=capacity,
            refit_steps=refit_steps,
        )


def _check_task_is_supported(run_spec: RunSpec) -> None:
    if run_spec.has_image_observations:
        raise SteelyardError("rc-adp cannot learn from images. Use agent='cac', which can.")
    if run_spec.gamma >= 1:
        raise SteelyardError(
            f"rc-adp requires a gamma below 1, but gamma={run_spec.gamma}. Use about 0.8 to 0.95."
        )
    if (input_size := run_spec.observation_shape[0] + run_spec.action_size) > MAX_INPUT_SIZE:
        raise SteelyardError(
            f"rc-adp supports at most {MAX_INPUT_SIZE} observation and action components in total, "
            f"but this environment has {input_size}. Use agent='cac'."
        )
