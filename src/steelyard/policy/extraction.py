"""Extract the policy from an agent's state, and detect divergence."""

from typing import Any, NamedTuple

import jax
import numpy as np

from steelyard.agents.base import Agent, PolicyFn
from steelyard.errors import SteelyardError
from steelyard.jax_utils.compilation import lazy_jit
from steelyard.jax_utils.precision import disable_x64


class PolicyParams(NamedTuple):
    policy_fn: PolicyFn
    return_scale: Any


def get_policy_params(agent: Agent, state: Any) -> PolicyParams:
    return PolicyParams(agent.get_policy(state), agent.get_return_scale(state))


_get_policy_params_jitted = lazy_jit(static_argnums=0)(get_policy_params)


def fetch_finite_policy_params(agent: Agent, state: Any, step: int) -> PolicyParams:
    """Copy the policy to the host. Raise an error that names `step` if it is not finite."""
    # A state on the host, as in a batch of seeds, need not be sent to the device and back.
    is_on_host = isinstance(next(iter(jax.tree.leaves(state)), None), np.ndarray)
    get_params = disable_x64(get_policy_params) if is_on_host else _get_policy_params_jitted
    params = jax.tree.map(np.array, get_params(agent, state))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise make_divergence_error(step)
    return params


def make_divergence_error(step: int) -> SteelyardError:
    return SteelyardError(
        f"Learning diverged by step {step}: the policy is no longer finite. Restart with a "
        "lower learning rate, and check for extreme rewards or observations."
    )
