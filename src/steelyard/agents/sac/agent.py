"""The conditioned actor-critic: soft actor-critic with a vector critic, for all weights."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from steelyard.agents.neural.factory import (
    build_encoder,
    build_learning_rate_schedule,
    require_resolved,
)
from steelyard.agents.neural.warm_start import (
    compute_schedule_progress,
    is_actor_frozen,
    restore_preprocessing,
)
from steelyard.agents.off_policy.collector import OffPolicyState, TransitionCollector
from steelyard.agents.off_policy.factory import build_collector, build_update_schedule
from steelyard.agents.off_policy.losses import compute_root_loss_priorities, compute_value_metrics
from steelyard.agents.off_policy.relabeling import DEFAULT_WEIGHT_SOURCES
from steelyard.agents.off_policy.sampler import SequenceSampler, TrainingBatch
from steelyard.agents.off_policy.update_schedule import UpdateSchedule
from steelyard.agents.sac.config import CAC
from steelyard.agents.sac.losses import (
    combine_twin_values,
    compute_actor_loss,
    compute_critic_losses,
    compute_td_targets,
    compute_temperature_loss,
)
from steelyard.agents.sac.policy import MeanActionPolicy
from steelyard.nets.actor_critic import GaussianActor, TwinCritic
from steelyard.nets.heads import FiLMMLP
from steelyard.nets.layers import Initializer
from steelyard.nets.optimizers import make_adamw
from steelyard.preferences.weights import to_scaled_units
from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Extras, Metrics, Transition

MIN_LOG_TEMPERATURE, MAX_LOG_TEMPERATURE = -15, 5
BLOCK_METRIC_NAMES = (
    "loss", "actor_loss", "td_error", "q_value", "entropy", "temperature", "gradient_norm"
)  # fmt: skip


class SACParams(NamedTuple):
    actor: GaussianActor
    critic: TwinCritic
    log_temperature: Array


class SACState(NamedTuple):
    params: SACParams
    target_critic: TwinCritic
    optimizer_state: optax.OptState
    pending_updates: Array
    off_policy: OffPolicyState
    has_terminated: Array
    """Whether any episode has terminated so far."""


class CriticState(NamedTuple):
    """What a warm start needs besides the policy."""

    network: TwinCritic
    log_temperature: Array
    has_terminated: Array


class TrainState(NamedTuple):
    params: SACParams
    optimizer_state: optax.OptState
    gradient: SACParams
    """The latest one. Nothing clips it, so its norm is computed only once for each block."""


class Minibatch(NamedTuple):
    batch: TrainingBatch
    td_targets: Array
    noise: Array


class LossOutputs(NamedTuple):
    critic_losses: Array
    action_values: Array
    """The twins' mean Q(s, a)."""
    actor_loss: Array
    entropy: Array


@dataclass(frozen=True)
class SACAgent:
    config: CAC
    run_spec: RunSpec

    @cached_property
    def collector(self) -> TransitionCollector:
        return build_collector(self.config, self.run_spec)

    @cached_property
    def update_schedule(self) -> UpdateSchedule:
        return build_update_schedule(self.config, self.run_spec)

    @cached_property
    def sampler(self) -> SequenceSampler:
        return SequenceSampler(
            buffer=self.collector.buffer,
            weight_sources=DEFAULT_WEIGHT_SOURCES,
            sample_count=self.config.batch_size,
            block_size=self.update_schedule.block_size,
            is_prioritized=self.config.replay == "prioritized",
            sequence_length=1,
        )

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return make_adamw(require_resolved(self.config.learning_rate), self.config.weight_decay)

    @property
    def update_period(self) -> int:
        return self.update_schedule.update_period

    def init(self, key: Array) -> SACState:
        preprocessing_key, network_key = jax.random.split(key)
        off_policy = self.collector.init(preprocessing_key)
        params = self._init_params(off_policy.preprocessing.preprocessor, network_key)
        return SACState(
            params=params,
            target_critic=params.critic,
            optimizer_state=self.optimizer.init(params),
            pending_updates=jnp.float32(0),
            off_policy=off_policy,
            has_terminated=jnp.bool(False),
        )

    def warm_start(
        self, state: SACState, policy_fn: MeanActionPolicy, critic: CriticState
    ) -> SACState:
        preprocessing = restore_preprocessing(state.off_policy.preprocessing, policy_fn)
        return state._replace(
            params=SACParams(policy_fn.network, critic.network, critic.log_temperature),
            target_critic=critic.network,
            off_policy=state.off_policy._replace(preprocessing=preprocessing),
            has_terminated=critic.has_terminated,
        )

    def _init_params(self, preprocessor: ObservationPreprocessor, key: Array) -> SACParams:
        config, initializer, frame_count = self.config, Initializer(key), preprocessor.frame_count
        objective_count, action_size = self.run_spec.objective_count, self.run_spec.action_size

        def build_head(input_size: int, output_size: int) -> FiLMMLP:
            hidden_sizes = require_resolved(config.hidden)
            return FiLMMLP(input_size, objective_count, hidden_sizes, (output_size, 0), initializer)

        actor_encoder = build_encoder(config, preprocessor, initializer)
        feature_size = actor_encoder.output_size * frame_count
        first, second = (build_head(feature_size + action_size, objective_count) for _ in range(2))
        actor_head = build_head(feature_size, 2 * action_size)
        critic_encoder = build_encoder(config, preprocessor, initializer)
        return SACParams(
            GaussianActor(actor_encoder, actor_head, frame_count),
            TwinCritic(critic_encoder, (first, second), frame_count),
            jnp.log(jnp.float32(config.initial_temperature)),
        )

    def act(
        self, state: SACState, inputs: AgentInput, key: Array
    ) -> tuple[SACState, Array, Extras]:
        preprocessing = state.off_policy.preprocessing
        noise = jax.random.normal(key, (self.run_spec.num_envs, 1, self.run_spec.action_size))
        frame_stacks = self.collector.pipeline.preprocess_batch(preprocessing, inputs)
        weights = to_scaled_units(inputs.weights, preprocessing.return_scale)
        actions, _ = state.params.actor.sample_actions(frame_stacks, weights, noise)
        uniform_actions = lax.erf(noise / jnp.sqrt(2))
        is_random = self.update_schedule.should_act_randomly(state.off_policy.step_count)
        return state, jnp.where(is_random, uniform_actions, actions)[:, 0], {}

    def observe(self, state: SACState, transition: Transition) -> SACState:
        return state._replace(
            off_policy=self.collector.observe(state.off_policy, transition),
            has_terminated=state.has_terminated | transition.terminated.any(),
        )

    def update(self, state: SACState, key: Array) -> tuple[SACState, Metrics]:
        block_count, pending_updates = self.update_schedule.count_due_blocks(
            state.off_policy.step_count, state.pending_updates
        )
        state = state._replace(pending_updates=pending_updates)
        return self.update_schedule.run_blocks(
            self._update_block, BLOCK_METRIC_NAMES, state, block_count, key
        )

    def get_pessimism(self, state: SACState) -> Array:
        """Optimism speeds up exploration, but overestimates values near terminal states."""
        if self.config.caution is None:
            return 0.5 * state.has_terminated
        return jnp.float32(self.config.caution)

    def _update_block(
        self, state: SACState, key: Array, block_index: Array
    ) -> tuple[SACState, Metrics]:
        config, sampler = self.config, self.sampler
        batch_key, noise_key = jax.random.split(key)
        batch = sampler.sample_batch(
            state.off_policy, batch_key, block_index, config.importance_exponent
        )
        sequences, weights = batch.sequences, batch.sequences.weights
        noise = jax.random.normal(noise_key, sequences.actions.shape)

        next_frames = sequences.frame_sequence[:, 1:]
        next_actions, _ = state.params.actor.sample_actions(next_frames, weights, noise)
        next_twin_q = state.target_critic(next_frames, next_actions, weights)
        next_values = combine_twin_values(next_twin_q, weights, self.get_pessimism(state))
        discounts = self.run_spec.gamma * ~sequences.terminated
        td_targets = compute_td_targets(sequences.rewards, discounts, next_values)

        (params, optimizer_state, gradient), outputs = lax.scan(
            partial(self._apply_gradient_step, *self._compute_rate_multipliers(state)),
            TrainState(state.params, state.optimizer_state, optax.tree.zeros_like(state.params)),
            sampler.split_minibatches(Minibatch(batch, td_targets, noise)),
        )
        losses = lax.collapse(outputs.critic_losses, 0, 2)
        action_values = lax.collapse(outputs.action_values, 0, 2)

        priorities = compute_root_loss_priorities(losses, sequences.is_valid)
        step_size = 1 - (1 - config.target_rate) ** sampler.block_size
        state = state._replace(
            params=params,
            target_critic=optax.incremental_update(params.critic, state.target_critic, step_size),
            optimizer_state=optimizer_state,
            off_policy=sampler.update_priorities(state.off_policy, batch.start_indices, priorities),
        )
        return state, {
            "loss": (batch.loss_weights * losses).sum() / sampler.block_size,
            "actor_loss": outputs.actor_loss.mean(),
            "entropy": outputs.entropy.mean(),
            "temperature": jnp.exp(params.log_temperature),
            "gradient_norm": optax.tree.norm(gradient),
            **compute_value_metrics(
                action_values, td_targets - action_values, weights, sequences.is_valid
            ),
        }

    def _compute_rate_multipliers(self, state: SACState) -> tuple[ArrayLike, ArrayLike]:
        """For the critic, and for the actor and its temperature."""
        step_count, run_spec = state.off_policy.step_count, self.run_spec
        progress = compute_schedule_progress(step_count, run_spec)
        multiplier = build_learning_rate_schedule(self.config)(progress)
        is_frozen = is_actor_frozen(step_count, run_spec, self.update_schedule.warmup_steps)
        return multiplier, jnp.where(is_frozen, 0, multiplier)

    def _apply_gradient_step(
        self,
        critic_multiplier: ArrayLike,
        actor_multiplier: ArrayLike,
        train_state: TrainState,
        minibatch: Minibatch,
    ) -> tuple[TrainState, LossOutputs]:
        params, optimizer_state, _ = train_state
        critic_gradient, (critic_losses, action_values) = jax.grad(
            self._evaluate_critic, has_aux=True
        )(params.critic, minibatch)
        (actor_loss, entropy), actor_gradient = jax.value_and_grad(
            self._evaluate_actor, has_aux=True
        )(params.actor, params, minibatch)
        temperature_gradient = jax.grad(compute_temperature_loss)(
            params.log_temperature, entropy, self.config.target_entropy * self.run_spec.action_size
        )

        gradient = SACParams(actor_gradient, critic_gradient, temperature_gradient)
        updates, optimizer_state = self.optimizer.update(gradient, optimizer_state, params)
        multipliers = actor_multiplier, critic_multiplier, actor_multiplier
        params = SACParams._make(
            map(optax.tree.add_scale, params, multipliers, updates, strict=True)
        )
        log_temperature = jnp.clip(params.log_temperature, MIN_LOG_TEMPERATURE, MAX_LOG_TEMPERATURE)
        return (
            TrainState(params._replace(log_temperature=log_temperature), optimizer_state, gradient),
            LossOutputs(critic_losses, action_values, actor_loss, entropy),
        )

    def _evaluate_critic(
        self, critic: TwinCritic, minibatch: Minibatch
    ) -> tuple[Array, tuple[Array, Array]]:
        """The critic's loss; and each transition's loss and mean Q(s, a)."""
        sequences = minibatch.batch.sequences
        twin_q = critic(sequences.frame_sequence[:, :-1], sequences.actions, sequences.weights)
        losses = compute_critic_losses(
            twin_q, minibatch.td_targets, sequences.weights, self.config.vector_loss_weight
        )
        return (minibatch.batch.loss_weights * losses).sum(), (losses, twin_q.mean(0))

    def _evaluate_actor(
        self, actor: GaussianActor, params: SACParams, minibatch: Minibatch
    ) -> tuple[Array, Array]:
        """The actor's loss and its entropy, under the critic and the temperature of `params`."""
        sequences = minibatch.batch.sequences
        # The actor tracks the critic easily, so half of the rows of each weight source are enough.
        is_used = np.arange(len(sequences.weights)) // len(DEFAULT_WEIGHT_SOURCES) % 2 == 0
        frames, weights = sequences.frame_sequence[:, :-1][is_used], sequences.weights[is_used]
        actions, log_probs = actor.sample_actions(frames, weights, minibatch.noise[: len(weights)])
        twin_q, entropy = params.critic(frames, actions, weights), -log_probs.mean()
        temperature = jnp.exp(params.log_temperature)
        return compute_actor_loss(twin_q, weights, entropy, temperature), entropy

    def get_policy(self, state: SACState) -> MeanActionPolicy:
        preprocessor = state.off_policy.preprocessing.preprocessor
        return MeanActionPolicy(preprocessor, state.params.actor, self.get_return_scale(state))

    def get_critic(self, state: SACState) -> CriticState:
        return CriticState(state.params.critic, state.params.log_temperature, state.has_terminated)

    def get_return_scale(self, state: SACState) -> Array:
        return state.off_policy.preprocessing.return_scale
