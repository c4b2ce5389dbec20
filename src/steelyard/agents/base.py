"""The contract between agents and runners.

A vector step advances every environment by one step. In each, a runner calls:

    state, action, extras = agent.act(state, inputs, key)
    state, metrics = agent.update(state, key)    # every `update_period` vector steps
    ... the environments step ...                # concurrently with the update
    state = agent.observe(state, transition)     # transition.extras is `extras`

If the config has `updates_after_observe`, `update` follows `observe` instead. A run with a step
budget ends with an `update` after the last `observe`, whatever `update_period` is.

`observe` is skipped for a vector step with no valid transition, for a final vector step that
omits some environments, and for an action that `Learner.reset` abandons. An agent must therefore
count its transitions itself. Rewards and weights are in the user's units.

`transition.action` is the action that was applied, so recurrent state must advance in `observe`.
If the caller of a `Learner` overrides the action that `act` returned, the extras are all zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

from jax import Array

from steelyard.config import Options
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Extras, Metrics, Transition


class PolicyFn(Protocol):
    """A deterministic policy for one unbatched sample: a pytree whose leaves are all arrays."""

    @property
    def memory_size(self) -> int:
        """The length of the float32 recurrent state, which is zero when an episode starts."""

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        """Return the next recurrent state and the action."""


class Agent(Protocol):
    """Hashable and immutable. All mutable data is in its state, a pytree of plain arrays."""

    def __hash__(self) -> int: ...

    @property
    def run_spec(self) -> RunSpec: ...

    @property
    def update_period(self) -> int:
        """The number of vector steps between calls to `update`."""

    def init(self, key: Array) -> Any:
        """Return the initial state. It is traced first, to check its size before allocation."""

    def act(self, state: Any, inputs: AgentInput, key: Array) -> tuple[Any, Array, Extras]:
        """Select exploratory actions. Every array in the extras has one row per environment."""

    def observe(self, state: Any, transition: Transition) -> Any:
        """Consume one transition from each environment."""

    def update(self, state: Any, key: Array) -> tuple[Any, Metrics]:
        """Make zero or more gradient steps.

        The metrics are empty, or have the number of steps as "update_count". Where that is 0,
        the other values are ignored.
        """

    def get_policy(self, state: Any) -> PolicyFn:
        """Return the current policy, without exploration."""

    def get_return_scale(self, state: Any) -> Array:
        """Return the estimated scale of each objective's returns, which is always positive."""


class WarmStartAgent(Agent, Protocol):
    """An agent whose config has `architecture_options`, which can continue from a stored policy.

    With `run_spec.warm_start`, it never changes the policy's normalization, it starts its schedules
    at `compute_schedule_step`, and it fits a missing critic before it updates its actor.
    """

    def get_critic(self, state: Any) -> Any:
        """Return the learned arrays that the policy lacks, as a pytree, or None."""

    def warm_start(self, state: Any, policy_fn: Any, critic: Any) -> Any:
        """Return the initial `state`, changed so that `get_policy` gives `policy_fn`.

        `critic` is from `get_critic`: of the earlier run if available, and otherwise of `state`.
        """


@dataclass(frozen=True, kw_only=True)
class AgentConfig(Options):
    """An agent's hyperparameters. `resolve_defaults` fills in the fields that are None."""

    name: ClassVar[str]
    action_type: ClassVar[Literal["discrete", "continuous", "any"]]
    default_gamma: ClassVar[float] = 0.99
    default_steps: ClassVar[int] = 100_000
    architecture_options: ClassVar[tuple[str, ...] | None] = None
    """The fields that a warm start must keep. None unless the agent is a `WarmStartAgent`."""

    @property
    def is_weight_conditioned(self) -> bool:
        """False if the policy optimizes only its last training weights."""
        return True

    @property
    def uses_calibration(self) -> bool:
        """Whether training ends by testing a calibration table."""
        return False

    @property
    def can_defer_observe(self) -> bool:
        """Whether `observe` calls may be delayed until the next update or the episode's end."""
        return False

    @property
    def updates_after_observe(self) -> bool:
        """Whether `update` needs the transition of its own vector step, as on-policy agents do.

        The update then cannot overlap with the environments' step.
        """
        return False

    @property
    def seed_group_size(self) -> int:
        """The number of consecutive environments whose simultaneous episodes share a seed.

        They share random weights too.
        """
        return 1

    def get_default_num_envs(self, steps: int) -> int:
        """Return the number of parallel environments for a budget of `steps`."""
        return max(1, min(16, steps // 5_000))

    def choose_run_defaults(
        self, steps: int, measure_episode_length: Callable[[], float]
    ) -> tuple[float, int]:
        """Return the default γ and number of environments. Measuring takes simulator steps."""
        return self.default_gamma, self.get_default_num_envs(steps)

    def resolve_defaults(self, run_spec: RunSpec) -> Self:
        """Return this config with every field set, which is the form stored with a run."""
        return self
