"""The multi-network baseline of Abels et al. (2019): one learner, and a store of past policies."""

from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from steelyard.agents.dqn.agent import QLearner, QState
from steelyard.agents.dqn.policy import QPolicy, select_action_values, select_greedy_actions
from steelyard.agents.off_policy.weight_history import HISTORY_CAPACITY
from steelyard.jax_utils.control_flow import cond_in_place
from steelyard.nets.q_network import QNetwork
from steelyard.preferences.weights import to_scaled_units
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Extras, Metrics, Transition

UNASSIGNED = -1
# Within this scaled utility, the newer policy is preferred, since it has learned from more data.
TIE_TOLERANCE = 0.01


class PolicyStore(NamedTuple):
    networks: tuple[QNetwork, QNetwork]
    """The online and the target networks, stacked along a leading axis of policies."""
    start_values: Array
    """Each policy's value at the start state, in the user's units."""
    assignments: Array
    """For each entry of the weight history, the index of its policy, or `UNASSIGNED`."""

    @property
    def assignment_counts(self) -> Array:
        return (self.assignments == jnp.arange(len(self.start_values))[:, None]).sum(1)


class MultiNetworkState(NamedTuple):
    learner: QState
    store: PolicyStore
    start_state: tuple[Array, Array]
    """The unnormalized frame stack and the action mask at the latest episode start."""


def select_best_policy(start_values: Array, is_occupied: Array, weights: Array) -> Array:
    return jnp.argmax(jnp.where(is_occupied, start_values @ weights, -jnp.inf))


class MultiNetworkPolicy(eqx.Module):
    stacked_policy: QPolicy
    """Its network has a leading axis of policies."""
    start_values: Array
    is_occupied: Array

    @property
    def memory_size(self) -> int:
        return self.stacked_policy.memory_size

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        def act_with_network(network: QNetwork) -> tuple[Array, Array]:
            policy = eqx.tree_at(lambda policy: policy.network, self.stacked_policy, network)
            return policy(memory, observation, weights, mask)

        best_index = select_best_policy(self.start_values, self.is_occupied, weights)
        is_best = jnp.arange(len(self.is_occupied)) == best_index
        memories, actions = jax.vmap(act_with_network)(self.stacked_policy.network)
        return (is_best[:, None] * memories).sum(0), (is_best * actions).sum()


@dataclass(frozen=True)
class MultiNetworkAgent:
    """At each weight change, stores the learner's policy and loads the best one for the new."""

    learner: QLearner
    store_capacity: int

    @property
    def run_spec(self) -> RunSpec:
        return self.learner.run_spec

    @property
    def update_period(self) -> int:
        return self.learner.update_period

    def init(self, key: Array) -> MultiNetworkState:
        learner = self.learner.init(key)
        networks = learner.online_network, learner.target_network
        store = PolicyStore(
            jax.tree.map(lambda leaf: jnp.stack([leaf] * self.store_capacity), networks),
            jnp.zeros((self.store_capacity, self.run_spec.objective_count), jnp.float32),
            jnp.full(HISTORY_CAPACITY, UNASSIGNED, jnp.int32),
        )
        preprocessor = learner.off_policy.preprocessing.preprocessor
        frame_stack = jnp.zeros((preprocessor.frame_count, *preprocessor.frame_shape), jnp.float32)
        mask = jnp.ones(self.run_spec.mask_size, bool)
        return MultiNetworkState(learner, store, (frame_stack, mask))

    def act(
        self, state: MultiNetworkState, inputs: AgentInput, key: Array
    ) -> tuple[MultiNetworkState, Array, Extras]:
        _, preprocessing, previous_history, _ = state.learner.off_policy
        has_start, env_index = inputs.is_first.any(), jnp.argmax(inputs.is_first)
        start_state = jax.tree.map(
            lambda new, old: jnp.where(has_start, new[env_index], old),
            (self.learner.collector.pipeline.stack_frames(preprocessing, inputs), inputs.mask),
            state.start_state,
        )
        history = previous_history.update(inputs.weights)
        has_changed = history.change_count != previous_history.change_count

        def switch_policy(state: MultiNetworkState) -> MultiNetworkState:
            store = self._store_current_policy(state)
            is_occupied = store.assignment_counts > 0
            index = select_best_policy(store.start_values, is_occupied, history.latest)
            online, target = jax.tree.map(lambda stack: stack[index], store.networks)
            assignments = store.assignments.at[history.latest_index].set(index)
            return state._replace(
                learner=state.learner._replace(online_network=online, target_network=target),
                store=store._replace(assignments=assignments),
            )

        state = state._replace(start_state=start_state)
        state = cond_in_place(has_changed & (history.change_count > 1), switch_policy, state)
        learner, actions, extras = self.learner.act(state.learner, inputs, key)
        return state._replace(learner=learner), actions, extras

    def _store_current_policy(self, state: MultiNetworkState) -> PolicyStore:
        """Assign to the learner's policy all encountered weights for which it is the best."""
        learner, store, (frame_stack, mask) = state
        _, preprocessing, history, _ = learner.off_policy
        scale = preprocessing.return_scale
        weights = to_scaled_units(history.latest, scale)[None]
        q = learner.online_network(
            preprocessing.preprocessor.normalizer(frame_stack)[None], weights
        )
        value = select_action_values(q, select_greedy_actions(q, weights, mask))[0, 0] * scale

        gains = (value - store.start_values[store.assignments]) / scale
        is_better = (to_scaled_units(history.entries, scale) * gains).sum(1) > -TIE_TOLERANCE
        is_encountered = jnp.arange(HISTORY_CAPACITY) < jnp.maximum(history.change_count, 1)
        # The first two policies take over every encountered weight, whatever their values.
        should_assign = is_encountered & (is_better | (history.change_count <= 2))
        remaining = jnp.where(should_assign, UNASSIGNED, store.assignments)
        evicted_index = jnp.argmin(store._replace(assignments=remaining).assignment_counts)
        index = jnp.where(should_assign.any(), evicted_index, self.store_capacity)
        networks, start_values = jax.tree.map(
            lambda stack, new: stack.at[index].set(new, mode="drop"),
            (store.networks, store.start_values),
            ((learner.online_network, learner.target_network), value),
        )
        assignments = jnp.where(should_assign, index, store.assignments)
        return PolicyStore(networks, start_values, assignments)

    def observe(self, state: MultiNetworkState, transition: Transition) -> MultiNetworkState:
        return state._replace(learner=self.learner.observe(state.learner, transition))

    def update(self, state: MultiNetworkState, key: Array) -> tuple[MultiNetworkState, Metrics]:
        learner, metrics = self.learner.update(state.learner, key)
        return state._replace(learner=learner), metrics

    def get_policy(self, state: MultiNetworkState) -> MultiNetworkPolicy:
        store = self._store_current_policy(state)
        stacked = self.learner.get_policy(state.learner._replace(online_network=store.networks[0]))
        return MultiNetworkPolicy(stacked, store.start_values, store.assignment_counts > 0)

    def get_return_scale(self, state: MultiNetworkState) -> Array:
        return self.learner.get_return_scale(state.learner)
