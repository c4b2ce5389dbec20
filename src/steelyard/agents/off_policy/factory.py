"""Builds the parts that off-policy agents share, from a config with resolved defaults."""

from steelyard.agents.neural.factory import build_pipeline, require_resolved
from steelyard.agents.off_policy.collector import TransitionCollector
from steelyard.agents.off_policy.config import OffPolicyConfig
from steelyard.agents.off_policy.update_schedule import UpdateSchedule
from steelyard.replay.buffer import ReplayBuffer
from steelyard.specs import RunSpec

# A larger update block would not fit in a core's cache.
MAX_BLOCK_TRANSITIONS = 1024


def build_collector(config: OffPolicyConfig, run_spec: RunSpec) -> TransitionCollector:
    frame_count, capacity = require_resolved(config.frames), require_resolved(config.capacity)
    pipeline = build_pipeline(config, run_spec, require_resolved(config.warmup_steps))
    is_diverse = require_resolved(config.diverse)
    buffer = ReplayBuffer(capacity, run_spec.num_envs, frame_count, is_diverse, run_spec.gamma)
    return TransitionCollector(pipeline, buffer)


def build_update_schedule(config: OffPolicyConfig, run_spec: RunSpec) -> UpdateSchedule:
    max_block_size = max(MAX_BLOCK_TRANSITIONS // config.batch_size, 1)
    return UpdateSchedule(
        num_envs=run_spec.num_envs,
        updates_per_step=require_resolved(config.updates_per_step),
        warmup_steps=require_resolved(config.warmup_steps),
        max_block_size=1 if run_spec.has_image_observations else max_block_size,
        has_random_warmup=not run_spec.warm_start,
    )
