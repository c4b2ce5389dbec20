"""The greedy policy of a Q-network."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from steelyard.nets.q_network import QNetwork
from steelyard.preferences.weights import to_scaled_units
from steelyard.preprocessing.observations import ObservationPreprocessor


def select_greedy_actions(q: Array, weights: Array, masks: Array) -> Array:
    """argmax over allowed actions of w·Q, for `q` of shape (batch, time, actions, objectives)."""
    scalarized_q = (q * weights[:, None, None]).sum(-1) if q.shape[-1] > 1 else q[..., 0]
    if masks.shape[-1]:
        scalarized_q = jnp.where(masks, scalarized_q, -jnp.inf)
    return jnp.argmax(scalarized_q, -1)


def select_action_values(q: Array, actions: Array) -> Array:
    """Q(s, a), of shape (batch, time, objectives), for `actions` of shape (batch, time)."""
    is_selected = actions[..., None] == jnp.arange(q.shape[-2])
    return jnp.where(is_selected[..., None], q, 0).sum(-2)


class QPolicy(eqx.Module):
    preprocessor: ObservationPreprocessor
    network: QNetwork
    return_scale: Array
    weights: Array
    """The last training weights."""

    @property
    def memory_size(self) -> int:
        return self.preprocessor.memory_size

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        frame_stack = self.preprocessor.stack_frames(memory, observation)
        scaled_weights = to_scaled_units(weights, self.return_scale)[None]
        q = self.network(self.preprocessor.normalizer(frame_stack)[None], scaled_weights)
        action = select_greedy_actions(q, scaled_weights, mask)[0, 0]
        return self.preprocessor.update_recurrent_state(frame_stack, action), action
