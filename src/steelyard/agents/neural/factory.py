"""Builds the parts that a `NeuralConfig` with resolved defaults describes."""

from collections.abc import Callable

import optax

from steelyard.agents.neural.config import NeuralConfig
from steelyard.nets.encoders import Encoder, PatchEncoder, PeriodicFeatures
from steelyard.nets.layers import Initializer
from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.preprocessing.pipeline import PreprocessingPipeline
from steelyard.specs import RunSpec


def require_resolved[T](value: T | None) -> T:
    """Narrow the type of a config field that `resolve_defaults` has filled in."""
    if value is None:
        raise ValueError("A config field is None; call resolve_defaults before building an agent.")
    return value


def build_pipeline(
    config: NeuralConfig, run_spec: RunSpec, warmup_steps: int
) -> PreprocessingPipeline:
    return PreprocessingPipeline(
        run_spec=run_spec,
        frame_count=require_resolved(config.frames),
        image_size=config.image_size,
        reservoir_size=config.memory_size,
        # Refitting would change the inputs and the value scale of a trained network.
        should_normalize=config.normalise and not run_spec.warm_start,
        warmup_steps=warmup_steps,
        freeze_progress=require_resolved(config.normalization_fraction),
    )


def build_learning_rate_schedule(config: NeuralConfig) -> optax.Schedule:
    """The multiplier of `learning_rate`, as a function of the run's progress from 0 to 1."""
    return optax.polynomial_schedule(
        init_value=1,
        end_value=require_resolved(config.final_rate_share),
        power=require_resolved(config.learning_rate_power),
        transition_steps=1,
    )


def build_encoder(
    config: NeuralConfig,
    preprocessor: ObservationPreprocessor,
    initializer: Initializer,
    image_encoder_class: Callable[[tuple[int, ...], Initializer], Encoder] = PatchEncoder,
) -> Encoder:
    run_spec, frame_shape = preprocessor.run_spec, preprocessor.frame_shape
    if run_spec.has_image_observations:
        return image_encoder_class(frame_shape, initializer)
    periods = require_resolved(config.periods)
    return PeriodicFeatures(frame_shape[0], run_spec.observation_shape[0], periods)
