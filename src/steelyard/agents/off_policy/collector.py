"""The state that off-policy agents accumulate from transitions, and how a transition enters it."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from steelyard.agents.off_policy.weight_history import WeightHistory
from steelyard.jax_utils.counters import add_saturating
from steelyard.preprocessing.pipeline import PreprocessingPipeline, PreprocessingState
from steelyard.replay.buffer import ReplayBuffer, ReplayBufferState
from steelyard.replay.storage import StoredTimeStep
from steelyard.types import Transition


class OffPolicyState(NamedTuple):
    step_count: Array
    """Transitions observed, over all environments."""
    preprocessing: PreprocessingState
    weight_history: WeightHistory
    replay: ReplayBufferState


@dataclass(frozen=True)
class TransitionCollector:
    """Preprocesses transitions and adds them to the replay buffer."""

    pipeline: PreprocessingPipeline
    buffer: ReplayBuffer

    def init(self, key: Array) -> OffPolicyState:
        run_spec, preprocessing = self.pipeline.run_spec, self.pipeline.init(key)
        action_shape = () if run_spec.is_discrete else (run_spec.action_size,)
        frame_dtype = jnp.uint8 if run_spec.has_image_observations else jnp.float32
        example = StoredTimeStep(
            action=jnp.zeros(action_shape, jnp.int32 if run_spec.is_discrete else jnp.float32),
            reward=jnp.zeros(run_spec.objective_count, jnp.float32),
            weights=jnp.zeros(run_spec.objective_count, jnp.float32),
            terminated=jnp.bool(False),
            frame=jnp.zeros(preprocessing.preprocessor.frame_shape, frame_dtype),
            mask=jnp.zeros(run_spec.mask_size, bool),
        )
        return OffPolicyState(
            step_count=jnp.int32(0),
            preprocessing=preprocessing,
            weight_history=WeightHistory.create_empty(run_spec.num_envs, run_spec.objective_count),
            replay=self.buffer.create_empty(example),
        )

    def observe(self, state: OffPolicyState, transition: Transition) -> OffPolicyState:
        inputs = transition.inputs
        step_count = add_saturating(state.step_count, self.buffer.num_envs)
        preprocessing, frames, next_frames = self.pipeline.observe(
            state.preprocessing, transition, step_count
        )
        next_step = StoredTimeStep(
            action=transition.action,
            reward=transition.reward,
            weights=inputs.weights,
            terminated=transition.terminated,
            frame=next_frames,
            mask=transition.next_mask,
        )
        # The buffer stores this only where an episode starts.
        first_step = next_step._replace(
            reward=jnp.zeros_like(next_step.reward), frame=frames, mask=inputs.mask
        )
        return OffPolicyState(
            step_count=step_count,
            preprocessing=preprocessing,
            weight_history=state.weight_history.update(inputs.weights),
            replay=self.buffer.add(state.replay, inputs.is_first, first_step, next_step),
        )
