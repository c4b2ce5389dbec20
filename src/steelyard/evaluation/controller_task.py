"""Describes the task of a plain callable, which, unlike a policy, carries no spaces."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.agents.base import AgentConfig
from steelyard.envs.spaces.codec import Spaces
from steelyard.policy.policy import Policy


class _ZeroAction(eqx.Module):
    action: Array
    memory_size: ClassVar[int] = 0

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        return memory, self.action


def make_placeholder_policy(spaces: Spaces) -> Policy:
    """The `policy` of an `Evaluator` that has a `controller`. It never acts."""
    action = jnp.int32(0) if spaces.is_discrete else jnp.zeros(spaces.action_size)
    run_spec = spaces.make_run_spec(gamma=AgentConfig.default_gamma)
    scale = np.ones(len(spaces.objectives))
    return Policy(AgentConfig(), run_spec, spaces, _ZeroAction(action), scale)
