"""A trained policy, which takes the objective weights as an input."""

from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np

from steelyard.agents.base import AgentConfig, PolicyFn
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.values import require_finite_observation
from steelyard.jax_utils.precision import disable_x64
from steelyard.objectives import Objective
from steelyard.policy.calibration_table import CalibrationTable
from steelyard.policy.controller import Controller, compile_controller
from steelyard.policy.serialization import parse_description, restore_controller, serialize_policy
from steelyard.policy.validation import read_mask
from steelyard.preferences.weights import parse_weights
from steelyard.specs import RunSpec


class Policy:
    """Call `reset` when an episode starts, and `act` at every step."""

    @disable_x64
    def __init__(
        self,
        config: AgentConfig,
        run_spec: RunSpec,
        spaces: Spaces,
        policy_fn: PolicyFn,
        return_scale: Any,
        calibration_table: CalibrationTable | None = None,
    ) -> None:
        """The parameters named like the fields of `Controller` are passed to it."""
        self.config = config
        self.run_spec = run_spec
        self.spaces = spaces
        self.return_scale = np.array(return_scale, np.float32)
        controller = Controller(policy_fn, calibration_table)
        # Copied, because training donates the buffers of `policy_fn`.
        self.controller = jax.device_put(jax.tree.map(np.array, controller))
        self._apply_controller = compile_controller(self.controller)
        self._initial_memory = jax.device_put(np.zeros(controller.memory_size, np.float32))
        self.reset()

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.spaces.objectives

    @property
    def objective_specs(self) -> tuple[Objective, ...]:
        return self.spaces.objective_specs

    @property
    def gamma(self) -> float:
        return self.run_spec.gamma

    def reset(self) -> None:
        """Zero the recurrent state. This has no effect on a policy without memory."""
        self._memory = self._initial_memory

    def act(self, obs: Any, weights: Any, action_mask: Any = None) -> Any:
        """Return the deterministic action for `weights`, as a member of the action space."""
        observation = self.spaces.encode_observation(obs)
        memory, action = self._apply_controller(
            self._memory,
            observation,
            parse_weights(weights, self.spaces.objectives),
            read_mask(self.spaces, obs, action_mask),
        )
        # Validated during the asynchronous forward pass, and before the memory is replaced.
        require_finite_observation(observation, None, self.spaces.observation_space)
        self._memory = memory
        return self.spaces.decode_action(np.asarray(action))

    def with_calibration_table(self, table: CalibrationTable) -> Policy:
        params = self.controller.policy_fn, self.return_scale
        return Policy(self.config, self.run_spec, self.spaces, *params, table)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the JSON description and the named arrays that `from_stored` takes."""
        return serialize_policy(
            self.config, self.run_spec, self.spaces, self.controller, self.return_scale
        )

    @classmethod
    @disable_x64
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        config, run_spec, spaces = parse_description(description)
        controller, return_scale = restore_controller(config, run_spec, description, arrays)
        return cls(config, run_spec, spaces, return_scale=return_scale, **vars(controller))

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy.from_stored, self.to_stored()

    def __repr__(self) -> str:
        return f"Policy({self.config.name!r}, objectives={self.objectives}, gamma={self.gamma})"
