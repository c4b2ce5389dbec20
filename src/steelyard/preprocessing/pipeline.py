"""Batched preprocessing, with online normalization of observations and returns.

Nothing here needs a replay buffer, so it serves on-policy and off-policy agents alike.
"""

from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from steelyard.jax_utils.counters import add_saturating
from steelyard.jax_utils.progress import compute_progress
from steelyard.nets.reservoir import ReservoirConfig
from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.preprocessing.return_normalizer import ReturnNormalizer
from steelyard.preprocessing.running_statistics import Normalizer, RunningStatistics
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Transition

# A return seen at step s has weight ((s + offset) / (step_count + offset)) ** exponent in the
# return statistics, so that the outliers of the untrained policy decay.
RETURN_DECAY_EXPONENT = 3
RETURN_DECAY_OFFSET_STEPS = 5000
# Observation statistics are fitted for this many vector steps if the warm-up has none.
FALLBACK_FITTING_VECTOR_STEPS = 32
# Subtracting the mean image removes the static background. All pixels share this divisor.
PIXEL_STD = 64


class PreprocessingState(NamedTuple):
    preprocessor: ObservationPreprocessor
    recurrent_states: Array
    frame_statistics: RunningStatistics
    return_normalizer: ReturnNormalizer
    return_scale: Array
    """The divisor of each objective's rewards. It follows `return_normalizer` until it freezes."""


@dataclass(frozen=True, kw_only=True)
class PreprocessingPipeline:
    """The operations on a `PreprocessingState`. Arrays have a leading axis of environments."""

    run_spec: RunSpec
    frame_count: int
    image_size: int
    reservoir_size: int | None
    should_normalize: bool
    warmup_steps: int
    """Observation normalization follows the running statistics for this many steps."""
    freeze_progress: float
    """The progress at which normalization freezes, since rescaling perturbs a trained network."""

    def init(self, key: Array) -> PreprocessingState:
        run_spec, reservoir_config = self.run_spec, None
        if self.reservoir_size:
            reservoir_config = ReservoirConfig(
                size=self.reservoir_size, spectral_radius=0.95, input_scale=0.1, orthogonal=True
            )
        preprocessor = ObservationPreprocessor(
            run_spec, self.frame_count, self.image_size, reservoir_config, key
        )
        return PreprocessingState(
            preprocessor,
            jnp.zeros((run_spec.num_envs, preprocessor.memory_size), jnp.float32),
            RunningStatistics.create_empty(preprocessor.frame_shape),
            ReturnNormalizer.create_empty(run_spec.num_envs, run_spec.objective_count),
            jnp.ones(run_spec.objective_count, jnp.float32),
        )

    def stack_frames(self, state: PreprocessingState, inputs: AgentInput) -> Array:
        """Each environment's frame stack, not normalized."""
        recurrent_states = jnp.where(inputs.is_first[:, None], 0, state.recurrent_states)
        return jax.vmap(state.preprocessor.stack_frames)(recurrent_states, inputs.observation)

    def preprocess_batch(self, state: PreprocessingState, inputs: AgentInput) -> Array:
        """Each environment's normalized frame stack, which is the input of a network."""
        return state.preprocessor.normalizer(self.stack_frames(state, inputs))

    def observe(
        self, state: PreprocessingState, transition: Transition, step_count: Array
    ) -> tuple[PreprocessingState, Array, Array]:
        """The next state, and the unnormalized frames before and after `transition`.

        `step_count` is over all environments, and includes this transition.
        """
        preprocessor = state.preprocessor
        frame_stacks = self.stack_frames(state, transition.inputs)
        recurrent_states = jax.vmap(preprocessor.update_recurrent_state)(
            frame_stacks, transition.action
        )
        next_frames = jax.vmap(preprocessor.make_frame)(
            recurrent_states, transition.next_observation
        )
        frames = frame_stacks[:, -1]
        state = state._replace(recurrent_states=recurrent_states)
        if self.should_normalize:
            state = self._normalize_returns(state, transition, step_count)
            state = self._normalize_observations(state, frames, step_count)
        return state, frames.astype(next_frames.dtype), next_frames

    def _is_before_freeze(self, step_count: Array) -> Array:
        return compute_progress(step_count, self.run_spec.steps) < self.freeze_progress

    def _can_rescale(self, step_count: Array) -> Array:
        """A run without a step budget never freezes its scales."""
        return jnp.bool(self.run_spec.steps is None) | self._is_before_freeze(step_count)

    def _normalize_returns(
        self, state: PreprocessingState, transition: Transition, step_count: Array
    ) -> PreprocessingState:
        offset_steps = add_saturating(step_count, RETURN_DECAY_OFFSET_STEPS)
        decay = (1 - self.run_spec.num_envs / offset_steps) ** RETURN_DECAY_EXPONENT
        # Otherwise, without a step budget, the scale of an objective whose rewards have stopped
        # would decay to 0.
        decay = jnp.where(self._is_before_freeze(step_count), decay, 1)
        previous = state.return_normalizer
        decayed = previous._replace(statistics=previous.statistics.decay(decay))
        normalizer = decayed.update(transition, self.run_spec.gamma)
        should_rescale = self._can_rescale(step_count) | (previous.raw_scale == 0)
        return state._replace(
            return_normalizer=normalizer,
            return_scale=jnp.where(should_rescale, normalizer.scale, state.return_scale),
        )

    def _normalize_observations(
        self, state: PreprocessingState, frames: Array, step_count: Array
    ) -> PreprocessingState:
        statistics = state.frame_statistics.update(frames.astype(float))
        previous, num_envs = state.preprocessor.normalizer, self.run_spec.num_envs
        has_warmup = self.warmup_steps >= num_envs
        fit_steps = self.warmup_steps if has_warmup else FALLBACK_FITTING_VECTOR_STEPS * num_envs
        should_refit = step_count <= fit_steps
        if self.run_spec.has_image_observations:
            fitted = Normalizer(statistics.mean, jnp.full_like(previous.std, PIXEL_STD))
        else:
            # Periodic features are sensitive to their input's scale, so after `fit_steps` a
            # component is refitted only when it first varies or when its std has doubled.
            fitted, std = statistics.normalizer, statistics.bounded_std
            should_refit |= (previous.std == 1) & (std > 0)
            should_refit |= self._can_rescale(step_count) & (std > 2 * previous.std)
        normalizer = jax.tree.map(
            lambda new, old: jnp.where(should_refit, new, old), fitted, previous
        )
        preprocessor = eqx.tree_at(lambda tree: tree.normalizer, state.preprocessor, normalizer)
        return state._replace(preprocessor=preprocessor, frame_statistics=statistics)
