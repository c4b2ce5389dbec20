"""Assembles a Q-learner from a resolved config. The paper's agents are presets of its parts."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import optax
from jax import Array

from steelyard.agents.dqn.agent import QLearner
from steelyard.agents.dqn.config import MN, QConfig
from steelyard.agents.dqn.loss_schedule import LossSchedule
from steelyard.agents.dqn.losses import compute_absolute_errors, compute_squared_mean_priorities
from steelyard.agents.dqn.multi_network import MultiNetworkAgent
from steelyard.agents.exploration.archive_replay import ArchiveReplay
from steelyard.agents.exploration.epsilon_greedy import EpsilonGreedy
from steelyard.agents.exploration.explore_then_commit import ExploreThenCommit
from steelyard.agents.exploration.explorer import Explorer
from steelyard.agents.exploration.schedules import (
    ExplorationSchedule,
    LinearSchedule,
    SigmoidSchedule,
)
from steelyard.agents.exploration.state import EpisodeStrategy
from steelyard.agents.exploration.trajectory_archive import TrajectoryArchive
from steelyard.agents.neural.factory import (
    build_encoder,
    build_learning_rate_schedule,
    require_resolved,
)
from steelyard.agents.off_policy.factory import build_collector, build_update_schedule
from steelyard.agents.off_policy.losses import compute_root_loss_priorities, compute_squared_errors
from steelyard.agents.off_policy.sampler import (
    CombinedReplaySampler,
    ReplaySampler,
    SequenceSampler,
)
from steelyard.agents.off_policy.update_schedule import UpdateSchedule
from steelyard.nets.encoders import PaperEncoder, PatchEncoder
from steelyard.nets.heads import DuelingStreams, FiLMMLP
from steelyard.nets.layers import Initializer
from steelyard.nets.optimizers import make_adamw
from steelyard.nets.q_network import QNetwork
from steelyard.preprocessing.observations import ObservationPreprocessor
from steelyard.preprocessing.return_normalizer import compute_effective_horizon
from steelyard.replay.buffer import ReplayBuffer
from steelyard.specs import RunSpec

MAX_TRAJECTORY_LENGTH = 256
# The paper updates every 4 steps, and adds those steps' transitions to the minibatch.
PAPER_RECENT_COUNT = 4


class UpdateRule(NamedTuple):
    """The parts of a `QLearner` that `QConfig.update_rule` selects."""

    optimizer: optax.GradientTransformation
    update_schedule: UpdateSchedule
    sampler: ReplaySampler
    loss_fn: Callable[[Array, Array, Array | float], Array]
    priority_fn: Callable[[Array, Array], Array]


# Optimizers and partials compare by identity, and an agent is a static argument of `jax.jit`, so
# equal configs must give the same agent object to share compiled code.
@functools.cache
def build_q_agent(config: QConfig, run_spec: RunSpec) -> QLearner | MultiNetworkAgent:
    collector = build_collector(config, run_spec)
    update_rule = _UPDATE_RULE_FACTORIES[config.update_rule](config, run_spec, collector.buffer)
    learner = QLearner(
        run_spec=run_spec,
        network_factory=functools.partial(_build_network, config),
        is_vector_valued=config.is_vector_valued,
        learning_rate_schedule=build_learning_rate_schedule(config),
        collector=collector,
        loss_schedule=_build_loss_schedule(config),
        explorer=_build_explorer(config, run_spec),
        exploration_schedule=_build_exploration_schedule(config, run_spec),
        early_update_boost=require_resolved(config.early_update_boost),
        target_rate=require_resolved(config.target_rate),
        target_period=config.target_period,
        **update_rule._asdict(),
    )
    return MultiNetworkAgent(learner, config.stored_policies) if isinstance(config, MN) else learner


def _build_network(config: QConfig, preprocessor: ObservationPreprocessor, key: Array) -> QNetwork:
    run_spec, initializer = preprocessor.run_spec, Initializer(key)
    image_encoder_class, head_class = (
        (PaperEncoder, DuelingStreams) if config.network == "paper" else (PatchEncoder, FiLMMLP)
    )
    encoder = build_encoder(config, preprocessor, initializer, image_encoder_class)
    value_size = run_spec.objective_count if config.is_vector_valued else 1
    head = head_class(
        encoder.output_size * preprocessor.frame_count,
        run_spec.objective_count,
        config.hidden,
        (value_size, run_spec.action_count * value_size),
        initializer,
    )
    return QNetwork(
        encoder, head, preprocessor.frame_count, run_spec.action_count, config.has_weight_input
    )


def _build_default_update_rule(
    config: QConfig, run_spec: RunSpec, buffer: ReplayBuffer
) -> UpdateRule:
    update_schedule = build_update_schedule(config, run_spec)
    return UpdateRule(
        optimizer=optax.chain(
            optax.clip_by_global_norm(1),
            make_adamw(config.learning_rate, require_resolved(config.weight_decay)),
        ),
        update_schedule=update_schedule,
        sampler=SequenceSampler(
            buffer=buffer,
            weight_sources=config.weight_sources,
            sample_count=math.ceil(config.batch_size / config.segment),
            block_size=update_schedule.block_size,
            is_prioritized=config.replay == "prioritized",
            sequence_length=config.segment,
        ),
        loss_fn=compute_squared_errors,
        priority_fn=compute_root_loss_priorities,
    )


def _build_paper_update_rule(
    config: QConfig, run_spec: RunSpec, buffer: ReplayBuffer
) -> UpdateRule:
    source_count = len(config.weight_sources)
    return UpdateRule(
        optimizer=optax.sgd(config.learning_rate, momentum=0.9, nesterov=True),
        update_schedule=replace(build_update_schedule(config, run_spec), max_block_size=1),
        sampler=CombinedReplaySampler(
            buffer=buffer,
            weight_sources=config.weight_sources,
            sample_count=config.batch_size,
            block_size=1,
            is_prioritized=config.replay == "prioritized",
            recent_count=PAPER_RECENT_COUNT,
        ),
        loss_fn=compute_absolute_errors,
        priority_fn=functools.partial(compute_squared_mean_priorities, source_count=source_count),
    )


_UPDATE_RULE_FACTORIES = {"default": _build_default_update_rule, "paper": _build_paper_update_rule}


def _build_loss_schedule(config: QConfig) -> LossSchedule:
    return LossSchedule(
        greedy_lambda=config.trace_decay,
        initial_non_greedy_lambda=config.stray_decay,
        final_non_greedy_lambda=require_resolved(config.final_stray_decay),
        action_gap=config.action_gap,
        vector_loss_weight=require_resolved(config.vector_loss_weight),
        importance_exponent=config.importance_exponent,
        is_adaptive=config.adaptive_loss,
    )


def _build_explorer(config: QConfig, run_spec: RunSpec) -> Explorer:
    uses_archive = bool(config.rehearsal or config.explore_then_commit or config.adaptive_loss)
    horizon = min(compute_effective_horizon(run_spec.gamma), MAX_TRAJECTORY_LENGTH)
    archive = TrajectoryArchive(
        size=config.archive_size,
        max_length=horizon if uses_archive else 1,
        objective_count=run_spec.objective_count,
    )
    elite_fraction = require_resolved(config.elite_fraction)
    strategy: EpisodeStrategy
    if config.explore_then_commit:
        strategy = ExploreThenCommit(
            archive=archive,
            replay_probability=config.rehearsal,
            elite_fraction=elite_fraction,
            weight_exploration=config.weight_exploration,
            can_repeat=run_spec.steps is not None,
        )
    else:
        strategy = ArchiveReplay(
            archive=archive, replay_probability=config.rehearsal, elite_fraction=elite_fraction
        )
    return Explorer(
        run_spec=run_spec,
        archive=archive,
        strategy=strategy,
        epsilon_greedy=EpsilonGreedy(
            repeat_probability=config.holding, has_per_episode_epsilon=config.per_episode_epsilon
        ),
        cycle_removal=config.cycle_removal,
        records_trajectories=uses_archive,
    )


def _build_exploration_schedule(config: QConfig, run_spec: RunSpec) -> ExplorationSchedule:
    if config.exploration_schedule == "sigmoid":
        return SigmoidSchedule(
            total_steps=run_spec.steps,
            epsilon_decay_fraction=config.exploration_share,
            final_epsilon=config.final_exploration,
            speedup=require_resolved(config.exploration_speedup),
        )
    return LinearSchedule(
        total_steps=run_spec.steps,
        epsilon_decay_fraction=config.exploration_share,
        final_epsilon=config.final_exploration,
    )
