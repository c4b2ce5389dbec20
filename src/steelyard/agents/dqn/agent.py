"""Deep Q-learning on vector rewards, conditioned on the weights (Abels et al., 2019)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from steelyard.agents.dqn.loss_schedule import LossConfig, LossSchedule
from steelyard.agents.dqn.losses import compute_td_targets
from steelyard.agents.dqn.policy import QPolicy, select_action_values, select_greedy_actions
from steelyard.agents.exploration.explorer import Explorer
from steelyard.agents.exploration.schedules import ExplorationRates, ExplorationSchedule
from steelyard.agents.exploration.state import ExplorationContext, ExplorationState
from steelyard.agents.neural.warm_start import (
    compute_schedule_progress,
    compute_schedule_step,
    restore_preprocessing,
)
from steelyard.agents.off_policy.collector import OffPolicyState, TransitionCollector
from steelyard.agents.off_policy.losses import compute_value_metrics, scalarize
from steelyard.agents.off_policy.sampler import ReplaySampler, TrainingBatch
from steelyard.agents.off_policy.update_schedule import UpdateSchedule
from steelyard.jax_utils.counters import add_saturating
from steelyard.nets.q_network import QNetwork
from steelyard.preferences.weights import to_scaled_units
from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Extras, Metrics, Transition

BLOCK_METRIC_NAMES = ("loss", "td_error", "q_value", "gradient_norm")

TrainState = tuple[QNetwork, optax.OptState]


class QState(NamedTuple):
    online_network: QNetwork
    target_network: QNetwork
    optimizer_state: optax.OptState
    updates_since_target_update: Array
    pending_updates: Array
    off_policy: OffPolicyState
    exploration: ExplorationState


class Minibatch(NamedTuple):
    batch: TrainingBatch
    final_online_q: Array
    """Q at each sequence's final state, from the networks at the start of the update block."""
    final_target_q: Array


class LossOutputs(NamedTuple):
    """For each transition: the loss, and the vectors Q(s, a) and δ."""

    losses: Array
    action_values: Array
    td_errors: Array


@dataclass(frozen=True, kw_only=True)
class QLearner:
    """A Q-learner made of the given parts. `factory.build_q_agent` assembles one from a config."""

    run_spec: RunSpec
    network_factory: Callable[[ObservationPreprocessor, Array], QNetwork]
    """(preprocessor, key) -> the initial network."""
    is_vector_valued: bool
    """False for a network with one output for each action, which learns scalarized rewards."""
    optimizer: optax.GradientTransformation
    learning_rate_schedule: optax.Schedule
    """progress -> the multiplier of the optimizer's updates."""
    collector: TransitionCollector
    sampler: ReplaySampler
    loss_fn: Callable[[Array, Array, Array | float], Array]
    """(td_errors, weights, vector_loss_weight) -> each transition's loss."""
    priority_fn: Callable[[Array, Array], Array]
    """(losses, is_valid) -> the priority of each of the batch's `start_indices`."""
    loss_schedule: LossSchedule
    explorer: Explorer
    exploration_schedule: ExplorationSchedule
    update_schedule: UpdateSchedule
    early_update_boost: float
    target_rate: float
    target_period: int

    @property
    def update_period(self) -> int:
        return self.update_schedule.update_period

    def init(self, key: Array) -> QState:
        preprocessing_key, network_key = jax.random.split(key)
        off_policy = self.collector.init(preprocessing_key)
        network = self.network_factory(off_policy.preprocessing.preprocessor, network_key)
        return QState(
            online_network=network,
            target_network=network,
            optimizer_state=self.optimizer.init(network),
            updates_since_target_update=jnp.int32(0),
            pending_updates=jnp.float32(0),
            off_policy=off_policy,
            exploration=self.explorer.init(),
        )

    def warm_start(self, state: QState, policy_fn: QPolicy, critic: None) -> QState:
        history = state.off_policy.weight_history
        entries = jnp.broadcast_to(policy_fn.weights, history.entries.shape)
        off_policy = state.off_policy._replace(
            preprocessing=restore_preprocessing(state.off_policy.preprocessing, policy_fn),
            weight_history=history._replace(entries=entries),
        )
        network = policy_fn.network
        return state._replace(online_network=network, target_network=network, off_policy=off_policy)

    def act(self, state: QState, inputs: AgentInput, key: Array) -> tuple[QState, Array, Extras]:
        step_count, preprocessing, weight_history, _ = state.off_policy
        frame_stacks = self.collector.pipeline.preprocess_batch(preprocessing, inputs)

        def act_greedily(weights: Array) -> Array:
            weights = to_scaled_units(weights, preprocessing.return_scale)
            q = state.online_network(frame_stacks, weights)
            return select_greedy_actions(q, weights, inputs.mask[:, None])[:, 0]

        epsilon, archive_replay_scale = self._compute_exploration_rates(step_count)
        context = ExplorationContext(
            return_scale=preprocessing.return_scale,
            has_same_weights=(inputs.weights == weight_history.env_weights).all(1),
            epsilon=jnp.where(self.update_schedule.should_act_randomly(step_count), 1, epsilon),
            archive_replay_scale=archive_replay_scale,
        )
        exploration, actions = self.explorer.act(
            state.exploration, inputs, context, act_greedily, key
        )
        return state._replace(exploration=exploration), actions, {}

    def _compute_exploration_rates(self, step_count: Array) -> ExplorationRates:
        return self.exploration_schedule(compute_schedule_step(step_count, self.run_spec))

    def observe(self, state: QState, transition: Transition) -> QState:
        off_policy = self.collector.observe(state.off_policy, transition)
        return_scale = off_policy.preprocessing.return_scale
        exploration = self.explorer.observe(state.exploration, transition, return_scale)
        return state._replace(off_policy=off_policy, exploration=exploration)

    def update(self, state: QState, key: Array) -> tuple[QState, Metrics]:
        step_count = state.off_policy.step_count
        epsilon, archive_replay_scale = self._compute_exploration_rates(step_count)
        block_count, pending_updates = self.update_schedule.count_due_blocks(
            step_count, state.pending_updates, 1 + self.early_update_boost * archive_replay_scale
        )
        state = state._replace(pending_updates=pending_updates)
        state, metrics = self.update_schedule.run_blocks(
            self._update_block, BLOCK_METRIC_NAMES, state, block_count, key
        )
        return state, metrics | {"epsilon": epsilon}

    def _update_block(
        self, state: QState, key: Array, block_index: Array
    ) -> tuple[QState, Metrics]:
        progress = compute_schedule_progress(state.off_policy.step_count, self.run_spec)
        loss_config = self.loss_schedule(progress, state.exploration.unseen_start_fraction)
        batch = self.sampler.sample_batch(
            state.off_policy, key, block_index, loss_config.importance_exponent
        )
        sequences = batch.sequences
        if not self.is_vector_valued:
            rewards = scalarize(sequences.rewards, sequences.weights)[..., None]
            batch = batch._replace(sequences=sequences._replace(rewards=rewards))

        # A sequence's final state is only bootstrapped from, so it needs no backward pass.
        final_frames = sequences.frame_sequence[:, -self.collector.pipeline.frame_count :]
        final_online_q = state.online_network(final_frames, sequences.weights)
        final_target_q = state.target_network(final_frames, sequences.weights)
        (network, optimizer_state), (outputs, gradient_norms) = lax.scan(
            partial(self._apply_gradient_step, loss_config, self.learning_rate_schedule(progress)),
            (state.online_network, state.optimizer_state),
            self.sampler.split_minibatches(Minibatch(batch, final_online_q, final_target_q)),
        )
        losses, action_values, td_errors = (lax.collapse(output, 0, 2) for output in outputs)

        priorities = self.priority_fn(losses, sequences.is_valid)
        off_policy = self.sampler.update_priorities(
            state.off_policy, batch.start_indices, priorities
        )
        state = state._replace(
            online_network=network, optimizer_state=optimizer_state, off_policy=off_policy
        )
        return self._update_target_network(state), {
            "loss": (batch.loss_weights * losses).sum() / self.sampler.block_size,
            "gradient_norm": gradient_norms.mean(),
            **compute_value_metrics(
                action_values, td_errors, sequences.weights, sequences.is_valid
            ),
        }

    def _compute_loss(
        self, network: QNetwork, minibatch: Minibatch, loss_config: LossConfig
    ) -> tuple[Array, LossOutputs]:
        sequences = minibatch.batch.sequences
        q = network(sequences.frame_sequence[:, :-1], sequences.weights)
        online_q = jnp.concatenate([lax.stop_gradient(q), minibatch.final_online_q], 1)
        td_targets = compute_td_targets(
            online_q, minibatch.final_target_q, sequences, self.run_spec.gamma, loss_config
        )
        action_values = select_action_values(q, sequences.actions)
        td_errors = td_targets - action_values
        losses = self.loss_fn(td_errors, sequences.weights, loss_config.vector_loss_weight)
        loss = (minibatch.batch.loss_weights * losses).sum()
        return loss, LossOutputs(losses, action_values, td_errors)

    def _apply_gradient_step(
        self,
        loss_config: LossConfig,
        rate_multiplier: ArrayLike,
        train_state: TrainState,
        minibatch: Minibatch,
    ) -> tuple[TrainState, tuple[LossOutputs, Array]]:
        network, optimizer_state = train_state
        compute_gradient = jax.grad(self._compute_loss, has_aux=True)
        gradient, outputs = compute_gradient(network, minibatch, loss_config)
        updates, optimizer_state = self.optimizer.update(gradient, optimizer_state, network)
        network = optax.tree.add_scale(network, rate_multiplier, updates)
        # XLA merges this sum of squares with the one that the optimizer computes for clipping.
        return (network, optimizer_state), (outputs, optax.tree.norm(gradient))

    def _update_target_network(self, state: QState) -> QState:
        """Apply, as one Polyak step, all target updates that fell due during the block."""
        update_count = add_saturating(state.updates_since_target_update, self.sampler.block_size)
        due_count, remainder = jnp.divmod(update_count, self.target_period)
        step_size = 1 - (1 - self.target_rate) ** due_count.astype(jnp.float32)
        target = optax.incremental_update(state.online_network, state.target_network, step_size)
        return state._replace(target_network=target, updates_since_target_update=remainder)

    def get_policy(self, state: QState) -> QPolicy:
        return QPolicy(
            state.off_policy.preprocessing.preprocessor,
            state.online_network,
            self.get_return_scale(state),
            state.off_policy.weight_history.latest,
        )

    def get_critic(self, state: QState) -> None:
        """The policy contains the Q-network."""

    def get_return_scale(self, state: QState) -> Array:
        return state.off_policy.preprocessing.return_scale
