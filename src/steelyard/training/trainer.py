"""A training run in progress, advanced one chunk at a time."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, Self

import numpy as np

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.envs.spaces.codec import Spaces
from steelyard.errors import SteelyardError
from steelyard.jax_utils.pytrees import get_checked_array
from steelyard.policy.extraction import fetch_finite_policy_params
from steelyard.policy.policy import Policy
from steelyard.preferences.schedules import Schedule
from steelyard.specs import RunSpec
from steelyard.training.chunk import Chunk, ChunkRange, make_chunk
from steelyard.training.chunk_length import ChunkTimer, compute_report_interval
from steelyard.training.episode_statistics import Episodes, collect_episodes
from steelyard.training.gymnasium_runner import GymnasiumRunner
from steelyard.training.invalid_episodes import InvalidEpisodeCounter
from steelyard.training.jax_runner import JaxRunner
from steelyard.training.metric_sums import MetricSums
from steelyard.training.runner_state import infer_metric_names, init_runner_state
from steelyard.training.seed_batch import BatchAbortedError, current_member
from steelyard.training.weight_table import WeightTableBuilder


class ChunkResult(NamedTuple):
    episodes: Episodes
    """The episodes that ended in the chunk."""
    metrics: dict[str, float]
    """Means weighted by "update_count", and its total. Empty if no gradient step was made."""


class _Counters(NamedTuple):
    """A checkpoint's counters, each stored as an int64 scalar."""

    step: int = 0
    vector_step: int = 0
    started_episode_count: int = 0
    is_finished: int = False
    dropped_episode_count: int = 0
    failure_count: int = 0

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls._make(
            int(get_checked_array(arrays, f"counters/{name}", (), np.int64)) for name in cls._fields
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"counters/{name}": np.array(value, np.int64) for name, value in self._asdict().items()
        }


class Trainer:
    """Trains the agent of a resolved config for exactly `run_spec.steps` steps.

    A chunk ends at the next report point, or earlier if it would exceed its target duration.
    Report points depend only on the step count, and results do not depend on chunk boundaries.
    """

    def __init__(
        self,
        env_factory: EnvFactory,
        spaces: Spaces,
        config: AgentConfig,
        run_spec: RunSpec,
        schedule: Schedule,
        seed: int,
        workers: int | None = 0,
        restored: Mapping[str, np.ndarray] | None = None,
        initial_params: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        if run_spec.steps is None:
            raise SteelyardError("Training requires `steps`; use Learner for an unbounded run.")
        self._spaces, self._config = spaces, config
        self._agent = agent = registry.build_agent(config, run_spec)
        self._total_steps = run_spec.steps
        self._report_interval = compute_report_interval(run_spec.steps, run_spec.num_envs)
        self._capacity = self._count_vector_steps(self._report_interval)
        self._weight_tables = WeightTableBuilder(
            schedule, run_spec, self._capacity, config.seed_group_size
        )
        self._timer = ChunkTimer()
        self.has_failed = False
        """Whether `advance` has raised. It cannot be called again, but `get_policy` can."""
        self.has_valid_state = True
        """Whether `state` can be read and checkpointed, as it can after an environment error."""
        self.episodes_before_failure: Episodes | None = None
        """The episodes that ended in the chunk that raised, if its completed steps were kept."""
        self.is_at_report_point = False
        """Whether the latest chunk ended at one. An early stop is reproducible only there."""

        counters = _Counters() if restored is None else _Counters.from_arrays(restored)
        if not 0 <= counters.step <= self._total_steps:
            raise SteelyardError(
                f"This run has already taken {counters.step} steps, so its total cannot be "
                f"{self._total_steps}. Pass a larger number of steps."
            )
        self.step, self._vector_step = counters.step, counters.vector_step
        self._started_episode_count = counters.started_episode_count
        self._failure_count = counters.failure_count
        self.invalid_episodes = InvalidEpisodeCounter(counters.dropped_episode_count)

        jax_env = env_factory.get_compiled_env(spaces)
        self._batch_member = member = current_member.get()
        # A batch copies each run's state in every chunk, which is too slow for a replay buffer.
        if member and (jax_env is None or not config.updates_after_observe):
            raise BatchAbortedError
        state = init_runner_state(agent, seed, restored, initial_params)
        self._policy_params = (
            fetch_finite_policy_params(agent, state.agent, self.step) if self.step else None
        )
        self._resources = ExitStack()
        self._runner: JaxRunner | GymnasiumRunner
        options: dict[str, Any] = {
            "seed": seed,
            "updates_after_observe": config.updates_after_observe,
            "group_size": config.seed_group_size,
            "drop_episode": self._drop_episode,
        }
        if jax_env is not None:
            self._runner = JaxRunner(
                agent, jax_env, state, seed_offset=self.step, batch_member=member, **options
            )
            if restored is not None:
                self._runner.restore_envs(restored, continues_episodes=not counters.is_finished)
        else:
            pool = self._resources.enter_context(
                EnvPool(env_factory, spaces, run_spec.num_envs, workers, run_spec.steps - self.step)
            )
            # Each failure changes the seeds, so that a resumed run does not repeat it.
            seed_offset = self.step + (self._failure_count << 64)
            self._runner = GymnasiumRunner(agent, pool, state, seed_offset=seed_offset, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @property
    def is_finished(self) -> bool:
        return self.step == self._total_steps

    @property
    def state(self) -> Any:
        """The agent's state. The next `advance` donates its buffers."""
        self._require_valid_state()
        return self._runner.state.agent

    def advance(self) -> ChunkResult:
        """Run one chunk."""
        if self.has_failed:
            raise self._make_failure_error()
        if self.is_finished:
            raise SteelyardError("This run has finished. Resume it with more steps to continue.")
        interval = self._report_interval
        report_point = min((self.step // interval + 1) * interval, self._total_steps)
        vector_step_count = self._count_vector_steps(report_point - self.step)
        if not self._batch_member:  # A batch of seeds times its own chunks.
            vector_step_count = min(vector_step_count, self._timer.max_vector_steps)
        num_envs, remaining_steps = self._agent.run_spec.num_envs, self._total_steps - self.step
        step_count = min(vector_step_count * num_envs, remaining_steps)
        is_last = step_count == remaining_steps
        chunk_range = ChunkRange(self.step, self._vector_step, step_count, is_last)
        chunk = self._make_chunk(step_count)

        self._timer.start_chunk()
        self.has_failed, self.has_valid_state = True, False  # Until the chunk is committed.
        try:
            chunk = self._runner.run_chunk(chunk, chunk_range)
        except BaseException:
            self._failure_count += 1
            if partial_result := self._runner.partial_result:
                with suppress(SteelyardError):  # The policy has diverged too.
                    self.episodes_before_failure = self._commit_chunk(*partial_result)
            raise
        vector_step_count = int(chunk.vector_step)
        episodes = self._commit_chunk(chunk, min(step_count, vector_step_count * num_envs))
        self.has_failed = False
        self._timer.finish_chunk(vector_step_count)
        self.is_at_report_point = self.step >= report_point
        return ChunkResult(episodes, chunk.metric_sums.compute_means())

    def get_policy(self) -> Policy:
        """Return the policy at `step`. It is held on the host, so it survives any failure."""
        params = self._policy_params or fetch_finite_policy_params(
            self._agent, self.state, self.step
        )
        return Policy(self._config, self._agent.run_spec, self._spaces, *params)

    def get_checkpoint_arrays(self) -> dict[str, np.ndarray]:
        """Return all mutable state, in the form that the constructor takes as `restored`."""
        self._require_valid_state()
        counters = _Counters(
            step=self.step,
            vector_step=self._vector_step,
            started_episode_count=self._started_episode_count,
            is_finished=self.is_finished,
            dropped_episode_count=self.invalid_episodes.count,
            failure_count=self._failure_count,
        )
        return counters.to_arrays() | self._runner.get_checkpoint_arrays()

    @functools.cached_property
    def _empty_metric_sums(self) -> MetricSums:
        """Lazy, because it traces `update`, which a finished run does not need."""
        return MetricSums.from_names(infer_metric_names(self._agent, self._runner.state))

    def _count_vector_steps(self, step_count: int) -> int:
        return -(-step_count // self._agent.run_spec.num_envs)

    def _make_chunk(self, step_count: int) -> Chunk:
        table = self._weight_tables.make_table(self.step, self._started_episode_count, step_count)
        return make_chunk(self._agent.run_spec, self._capacity, table, self._empty_metric_sums)

    def _commit_chunk(self, chunk: Chunk, step_count: int) -> Episodes:
        self._policy_params = fetch_finite_policy_params(
            self._agent, self._runner.state.agent, self.step + step_count
        )
        episodes = collect_episodes(chunk.completed_episodes, self.step, step_count)
        self.step += step_count
        self._vector_step += self._count_vector_steps(step_count)
        self._started_episode_count += int(chunk.started_episode_count)
        self.has_valid_state = True
        return episodes

    def _drop_episode(self, error: SteelyardError, chunk: Chunk) -> None:
        # Ongoing episodes count as valid, or many long ones would look like a high error rate.
        started_count = self._started_episode_count + int(chunk.started_episode_count)
        valid_count = max(started_count - self.invalid_episodes.count - 1, 0)
        self.invalid_episodes.add(error, valid_count)

    def _require_valid_state(self) -> None:
        if not self.has_valid_state:
            raise self._make_failure_error()

    def _make_failure_error(self) -> SteelyardError:
        return SteelyardError(
            f"Training failed after step {self.step}, so it cannot continue. "
            "Resume from the last checkpoint."
        )
