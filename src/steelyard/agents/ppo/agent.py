"""Conditioned PPO: one stochastic policy and one vector critic for all weights."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from steelyard.agents.neural.factory import (
    build_encoder,
    build_learning_rate_schedule,
    build_pipeline,
    require_resolved,
)
from steelyard.agents.neural.warm_start import (
    compute_schedule_progress,
    is_actor_frozen,
    restore_preprocessing,
)
from steelyard.agents.ppo import groups
from steelyard.agents.ppo.config import PPO
from steelyard.agents.ppo.distribution import ActionLayout, Sample
from steelyard.agents.ppo.losses import (
    adapt_rate,
    compute_bound_losses,
    compute_clipped_losses,
    compute_gae,
    normalize_advantages,
)
from steelyard.agents.ppo.policy import ConditionedNetwork, ModePolicy
from steelyard.jax_utils.counters import add_saturating
from steelyard.nets.heads import FiLMMLP
from steelyard.nets.layers import Initializer
from steelyard.preferences.weights import to_scaled_units
from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.preprocessing.pipeline import PreprocessingPipeline, PreprocessingState
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Extras, Metrics, Transition

WARMUP_ROLLOUT_COUNT = 4
"""Observation normalization follows the running statistics for this many rollouts."""


class Params(NamedTuple):
    actor: ConditionedNetwork
    critic: ConditionedNetwork


class Rollout(NamedTuple):
    """One row for each environment; in `PPOState`, after a leading axis of time."""

    frames: Array
    """The frame stack, followed by the next frame; not normalized."""
    mask: Array
    weights: Array
    sample: Sample
    log_prob: Array
    is_sampled: Array
    """False where the caller overrode `sample`, and in the rows that are not filled."""
    reward: Array
    terminated: Array
    episode_step: Array


class PPOState(NamedTuple):
    params: Params
    optimizer_state: optax.OptState
    preprocessing: PreprocessingState
    rollout: Rollout
    row_count: Array
    """The vector steps in `rollout` since the last update."""
    episode_steps: Array
    step_count: Array
    """Without overridden steps, which do not advance learning."""
    max_actor_rate: Array
    """The limit that `target_kl` sets on the actor's multiplier of the learning rate."""


class Batch(NamedTuple):
    """The leading axes are (sample, group member)."""

    rollout: Rollout
    advantages: Array
    value_targets: Array
    loss_weights: Array
    """`Rollout.is_sampled`, as 1 or 0."""


@dataclass(frozen=True)
class PPOAgent:
    config: PPO
    run_spec: RunSpec

    @property
    def update_period(self) -> int:
        return require_resolved(self.config.rollout_length)

    @cached_property
    def pipeline(self) -> PreprocessingPipeline:
        warmup_steps = WARMUP_ROLLOUT_COUNT * self.update_period * self.run_spec.num_envs
        return build_pipeline(self.config, self.run_spec, warmup_steps)

    @cached_property
    def layout(self) -> ActionLayout:
        return ActionLayout.from_spec(self.run_spec, require_resolved(self.config.initial_std))

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return optax.adam(require_resolved(self.config.learning_rate), b2=0.99)

    def init(self, key: Array) -> PPOState:
        spec, layout = self.run_spec, self.layout
        preprocessing_key, network_key = jax.random.split(key)
        preprocessing, initializer = self.pipeline.init(preprocessing_key), Initializer(network_key)
        preprocessor = preprocessing.preprocessor

        def build_network(output_size: int) -> ConditionedNetwork:
            encoder = build_encoder(self.config, preprocessor, initializer)
            sizes = encoder.output_size * preprocessor.frame_count, spec.objective_count
            hidden_sizes = require_resolved(self.config.hidden)
            return ConditionedNetwork(
                encoder, FiLMMLP(*sizes, hidden_sizes, (output_size, 0), initializer)
            )

        params = Params(build_network(layout.output_size), build_network(spec.objective_count))
        return PPOState(
            params,
            self.optimizer.init(params),
            preprocessing,
            self._make_empty_rollout(preprocessor),
            row_count=jnp.int32(0),
            episode_steps=jnp.zeros(spec.num_envs, jnp.int32),
            step_count=jnp.int32(0),
            max_actor_rate=jnp.float32(1),
        )

    def warm_start(
        self, state: PPOState, policy_fn: ModePolicy, critic: ConditionedNetwork
    ) -> PPOState:
        preprocessing = restore_preprocessing(state.preprocessing, policy_fn)
        return state._replace(params=Params(policy_fn.network, critic), preprocessing=preprocessing)

    def _make_empty_rollout(self, preprocessor: ObservationPreprocessor) -> Rollout:
        spec, layout = self.run_spec, self.layout

        def make_zeros(*shape: int, dtype: Any = jnp.float32) -> Array:
            return jnp.zeros((self.update_period, spec.num_envs, *shape), dtype)

        frame_dtype = jnp.uint8 if spec.has_image_observations else jnp.float32
        categories = make_zeros(len(layout.category_counts), dtype=jnp.int32)
        return Rollout(
            make_zeros(preprocessor.frame_count + 1, *preprocessor.frame_shape, dtype=frame_dtype),
            mask=make_zeros(spec.mask_size, dtype=bool),
            weights=make_zeros(spec.objective_count) + 1,
            sample=Sample(make_zeros(layout.value_count), categories),
            log_prob=make_zeros(),
            is_sampled=make_zeros(dtype=bool),
            reward=make_zeros(spec.objective_count),
            terminated=make_zeros(dtype=bool),
            episode_step=make_zeros(dtype=jnp.int32),
        )

    def act(
        self, state: PPOState, inputs: AgentInput, key: Array
    ) -> tuple[PPOState, Array, Extras]:
        outputs = state.params.actor(
            self.pipeline.preprocess_batch(state.preprocessing, inputs),
            to_scaled_units(inputs.weights, self.get_return_scale(state)),
        )
        distribution = self.layout.make_distribution(outputs, inputs.mask)
        sample = distribution.sample(key)
        extras = {**sample._asdict(), "log_prob": distribution.compute_log_prob(sample)}
        extras["is_sampled"] = jnp.ones_like(inputs.is_first)
        return state, self.layout.to_action(sample), extras

    def observe(self, state: PPOState, transition: Transition) -> PPOState:
        inputs, extras = transition.inputs, transition.extras
        episode_steps = jnp.where(inputs.is_first, 0, state.episode_steps + 1)
        step_count = add_saturating(state.step_count, extras["is_sampled"].sum())

        # The return scale follows differences within groups, which omit what no action affects.
        is_partner = groups.find_partners(self._split_groups(episode_steps))
        partner_sums = groups.sum_partners(self._split_groups(transition.reward), is_partner)
        partner_means = partner_sums / jnp.maximum(groups.count_partners(is_partner), 1)
        differences = transition.reward - lax.collapse(partner_means, 0, 2)
        frame_stacks = self.pipeline.stack_frames(state.preprocessing, inputs)
        preprocessing, _, next_frames = self.pipeline.observe(
            state.preprocessing, transition._replace(reward=differences), step_count
        )

        row = Rollout(
            jnp.concatenate([frame_stacks.astype(next_frames.dtype), next_frames[:, None]], 1),
            inputs.mask,
            inputs.weights,
            Sample(extras["values"], extras["categories"]),
            extras["log_prob"],
            extras["is_sampled"],
            transition.reward,
            transition.terminated,
            episode_steps,
        )
        index = state.row_count % self.update_period
        return state._replace(
            preprocessing=preprocessing,
            rollout=jax.tree.map(lambda column, new: column.at[index].set(new), state.rollout, row),
            row_count=index + 1,
            episode_steps=episode_steps,
            step_count=step_count,
        )

    def update(self, state: PPOState, key: Array) -> tuple[PPOState, Metrics]:
        config = self.config
        batch, variances = self._make_batch(state)
        sample_count = len(batch.advantages)
        minibatch_count = min(config.minibatch_count, sample_count)
        minibatch_size = sample_count // minibatch_count
        orders = jax.vmap(lambda key: jax.random.permutation(key, sample_count))(
            jax.random.split(key, require_resolved(config.epochs))
        )
        indices = orders[:, : minibatch_count * minibatch_size].reshape(-1, minibatch_size)

        progress = compute_schedule_progress(state.step_count, self.run_spec)
        entropy_weight = config.entropy_weight * config.final_entropy_fraction**progress
        # A partial rollout, such as a run's last, moves the parameters proportionally less.
        filled_fraction = batch.loss_weights.mean()
        critic_rate = build_learning_rate_schedule(config)(progress)
        actor_rate = jnp.minimum(critic_rate, state.max_actor_rate)
        is_frozen = is_actor_frozen(state.step_count, self.run_spec, first_update_step=0)
        rate_multipliers = filled_fraction * jnp.stack([~is_frozen * actor_rate, critic_rate])
        compute_loss = partial(self._compute_loss, state.preprocessing, variances, entropy_weight)

        def apply_gradient_step(
            carry: tuple[Params, optax.OptState], rows: Array
        ) -> tuple[tuple[Params, optax.OptState], Metrics]:
            params, optimizer_state = carry
            minibatch = jax.tree.map(lambda column: column[rows], batch)
            gradient, metrics = jax.grad(compute_loss, has_aux=True)(params, minibatch)
            updates, optimizer_state = self.optimizer.update(gradient, optimizer_state)
            params = Params._make(
                map(optax.tree.add_scale, params, rate_multipliers, updates, strict=True)
            )
            return (params, optimizer_state), metrics | {"gradient_norm": optax.tree.norm(gradient)}

        (params, optimizer_state), metrics = lax.scan(
            apply_gradient_step, (state.params, state.optimizer_state), indices
        )
        metrics = jax.tree.map(jnp.mean, metrics)
        update_count = jnp.where(filled_fraction > 0, len(indices), 0)
        state = state._replace(
            params=params,
            optimizer_state=optimizer_state,
            # If the rollout were unchanged, XLA would hoist its preprocessing into every step.
            rollout=self._make_empty_rollout(state.preprocessing.preprocessor),
            row_count=jnp.int32(0),
            max_actor_rate=adapt_rate(actor_rate, metrics["kl_divergence"], config.target_kl),
        )
        return state, metrics | {"update_count": update_count}

    def _make_batch(self, state: PPOState) -> tuple[Batch, groups.VarianceComponents]:
        rollout, scale = state.rollout, self.get_return_scale(state)
        # Weights may change within an episode, and a return is defined for constant ones.
        is_continued = (jnp.roll(rollout.episode_step, -1, 0) == rollout.episode_step + 1) & (
            jnp.roll(rollout.weights, -1, 0) == rollout.weights
        ).all(-1)
        # The reward and all that follows an override say nothing about the sampled action.
        is_continued &= rollout.is_sampled
        rollout = rollout._replace(weights=to_scaled_units(rollout.weights, scale))

        evaluate_critic = partial(_apply_network, state.params.critic, state.preprocessing)
        values = evaluate_critic(rollout.frames[:, :, :-1], rollout.weights)
        next_values = evaluate_critic(rollout.frames[:, :, 1:], rollout.weights)
        discounts = self.run_spec.gamma * ~rollout.terminated[..., None]
        td_errors = rollout.reward / scale + discounts * next_values - values
        advantages = compute_gae(
            jnp.where(rollout.is_sampled[..., None], td_errors, 0),
            discounts * self.config.trace_decay * is_continued[..., None],
        )

        loss_weights = rollout.is_sampled.astype(jnp.float32)
        batch = jax.tree.map(
            lambda column: self._split_groups(lax.collapse(column, 0, 2)),
            Batch(rollout, advantages, values + advantages, loss_weights),
        )
        is_partner = groups.find_partners(batch.rollout.episode_step)
        variances = groups.VarianceComponents.estimate(batch.advantages, is_partner)
        advantages = variances.subtract_shared(batch.advantages, is_partner)
        scalarized = (advantages * batch.rollout.weights).sum(-1).reshape(loss_weights.shape)
        normalized = normalize_advantages(scalarized, loss_weights)
        return batch._replace(advantages=normalized.reshape(batch.loss_weights.shape)), variances

    def _compute_loss(
        self,
        preprocessing: PreprocessingState,
        variances: groups.VarianceComponents,
        entropy_weight: Array,
        params: Params,
        batch: Batch,
    ) -> tuple[Array, Metrics]:
        rollout = batch.rollout
        inputs = preprocessing, rollout.frames[:, :, :-1], rollout.weights

        def compute_mean(values: Array) -> Array:
            return (batch.loss_weights * values).sum() / jnp.maximum(batch.loss_weights.sum(), 1)

        distribution = self.layout.make_distribution(
            _apply_network(params.actor, *inputs), rollout.mask
        )
        log_ratios = distribution.compute_log_prob(rollout.sample) - rollout.log_prob
        actor_loss = compute_mean(
            compute_clipped_losses(log_ratios, batch.advantages, self.config.clip_range)
            + compute_bound_losses(distribution.mean)
        )
        entropy = compute_mean(distribution.compute_mean_entropy())

        values = _apply_network(params.critic, *inputs)
        is_partner = groups.find_partners(rollout.episode_step)
        errors = variances.whiten(batch.value_targets - values, is_partner)
        critic_loss = compute_mean((errors**2).mean(-1))
        return actor_loss - entropy_weight * entropy + critic_loss, {
            "loss": critic_loss,
            "actor_loss": actor_loss,
            "entropy": entropy,
            "value": compute_mean((values * rollout.weights).sum(-1)),
            "kl_divergence": compute_mean(0.5 * log_ratios**2),
        }

    def _split_groups(self, values: Array) -> Array:
        size = require_resolved(self.config.group_size)
        return values.reshape(len(values) // size, size, *values.shape[1:])

    def get_policy(self, state: PPOState) -> ModePolicy:
        preprocessor, scale = state.preprocessing.preprocessor, self.get_return_scale(state)
        return ModePolicy(preprocessor, state.params.actor, scale, self.layout)

    def get_critic(self, state: PPOState) -> ConditionedNetwork:
        return state.params.critic

    def get_return_scale(self, state: PPOState) -> Array:
        return state.preprocessing.return_scale


def _apply_network(
    network: ConditionedNetwork, preprocessing: PreprocessingState, frames: Array, weights: Array
) -> Array:
    """For arrays with two leading batch axes, and frames that are not yet normalized."""
    normalized = preprocessing.preprocessor.normalizer(lax.collapse(frames, 0, 2))
    return network(normalized, lax.collapse(weights, 0, 2)).reshape(*weights.shape[:2], -1)
