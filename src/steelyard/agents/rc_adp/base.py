"""The state and action selection that the fitted and online agents have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from steelyard.agents.rc_adp.config import RCADP
from steelyard.agents.rc_adp.critic import Critic
from steelyard.agents.rc_adp.exploration import RandomWalkExplorer
from steelyard.preprocessing.return_normalizer import ReturnNormalizer
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Extras, Transition


class ReservoirAgentState(NamedTuple):
    critic: Critic
    explorer: RandomWalkExplorer
    return_normalizer: ReturnNormalizer
    memory: Array
    features: Array
    """`Critic.activity` for each environment's latest action."""
    train_state: Any
    """A `TransitionBuffer` for the fitted agent, and an `OnlineTrainState` for the online one."""


@dataclass(frozen=True)
class ReservoirAgent(ABC):
    config: RCADP
    run_spec: RunSpec

    def init(self, key: Array) -> ReservoirAgentState:
        critic = Critic.create(self.config, self.run_spec, key)
        num_envs, objective_count = self.run_spec.num_envs, self.run_spec.objective_count
        return ReservoirAgentState(
            critic=critic,
            explorer=RandomWalkExplorer.create(num_envs, critic.action_space),
            return_normalizer=ReturnNormalizer.create_empty(num_envs, objective_count),
            memory=jnp.zeros((num_envs, critic.memory_size)),
            features=jnp.zeros((num_envs, critic.readout.shape[-1])),
            train_state=self.create_train_state(critic),
        )

    @abstractmethod
    def create_train_state(self, critic: Critic) -> Any: ...

    def act(
        self, state: ReservoirAgentState, inputs: AgentInput, key: Array
    ) -> tuple[ReservoirAgentState, Array, Extras]:
        critic = state.critic
        memory = jnp.where(inputs.is_first[:, None], 0, state.memory)
        observations = critic.normalizer(inputs.observation)
        greedy_actions = jax.vmap(critic.greedy)(memory, observations, inputs.weights)
        explorer, actions = state.explorer.perturb_actions(
            self.config, critic.action_space, greedy_actions, inputs.is_first, key
        )
        return state._replace(explorer=explorer, memory=memory), actions, {}

    def advance_reservoir(
        self, state: ReservoirAgentState, transition: Transition
    ) -> ReservoirAgentState:
        """Update `features` and `memory` with the applied action. `observe` calls this first."""
        critic, actions = state.critic, transition.action
        observations = critic.normalizer(transition.inputs.observation)
        features = jax.vmap(critic.activity)(state.memory, observations, actions)
        memory = jax.vmap(critic.remember)(features, actions)
        return state._replace(memory=memory, features=features)

    def get_policy(self, state: ReservoirAgentState) -> Critic:
        return state.critic

    def get_return_scale(self, state: ReservoirAgentState) -> Array:
        return state.return_normalizer.scale
