"""The batched, validated interface to Gymnasium environments that the runners use."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from steelyard.envs.automatic_workers import open_automatic_workers
from steelyard.envs.factory import EnvFactory
from steelyard.envs.instances import (
    InstanceConflictError,
    make_single_instance_error,
    raise_creation_error,
)
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.validation.interference import detect_interference
from steelyard.envs.vector.batched_env import BatchedEnv
from steelyard.envs.vector.subprocess_env import SubprocessVectorEnv
from steelyard.envs.vector.sync_env import ResetBatch, StepBatch, SyncVectorEnv
from steelyard.errors import SteelyardError


class EnvPool:
    """Takes the agent's actions and returns new, validated arrays, with one row per index.

    There is no automatic reset, and the results do not depend on `workers`. The instances in this
    process belong to `factory`: closing the pool leaves them open for the next pool.

    `errors` maps a row to the error for its non-finite reward or observation. That row's
    observation and reward are zero, and its mask allows every action. Other errors are raised.
    """

    def __init__(
        self,
        factory: EnvFactory,
        spaces: Spaces,
        num_envs: int,
        workers: int | None = 0,
        planned_steps: float = 0,
    ) -> None:
        """With `workers=None`, workers are used if they shorten the time for `planned_steps`."""
        if workers is not None and (not isinstance(workers, int | np.integer) or workers < 0):
            raise SteelyardError(f"workers={workers!r} must be a non-negative integer.")
        self.spaces, self.num_envs = spaces, num_envs
        self._backend: SyncVectorEnv | SubprocessVectorEnv | BatchedEnv
        if row_env := factory.row_env:
            if workers:
                raise SteelyardError(
                    f"Cannot use workers={workers} with {factory.label}, a vector environment, "
                    "which steps its own rows. Omit workers; for processes, use AsyncVectorEnv."
                )
            self._backend = BatchedEnv(factory, row_env, spaces, num_envs)
            return
        if factory.get_max_num_envs(num_envs) < num_envs or (workers and not factory.is_replicable):
            raise make_single_instance_error(factory.label)
        process_count = workers or 0
        if workers:
            self._backend = SubprocessVectorEnv(factory, spaces, num_envs, min(workers, num_envs))
        elif workers is None and (
            backend := open_automatic_workers(factory, spaces, num_envs, planned_steps)
        ):
            self._backend, process_count = backend, backend.process_count
        else:
            try:
                self._backend = SyncVectorEnv(factory, spaces, range(num_envs))
            except Exception as error:
                open_count = len(factory.store.instances)
                factory.close()
                raise_creation_error(factory.label, open_count, error)
        try:
            self._require_independent_instances(factory, process_count)
        except BaseException:
            self.close()
            factory.close()
            raise

    def _require_independent_instances(self, factory: EnvFactory, workers: int) -> None:
        is_same_process = workers < self.num_envs
        layout = "in_process" if is_same_process else "across_processes"
        assert not isinstance(self._backend, BatchedEnv)
        if self.num_envs == 1 or layout in factory.checked_for_interference:
            return
        # Instance `workers` is the second one in the first worker.
        other_index = max(workers, 1) if is_same_process else 1
        if detect_interference(self._backend, self.spaces, other_index):
            remedy = ", or workers equal to copies, for one instance in each process"
            raise InstanceConflictError(
                f"Instances of {factory.label} interfere: the same seed and actions give other "
                "results, or an error, while a second instance is running. They have common "
                "state, such as a simulation engine. Use "
                f"copies=1{remedy if is_same_process else ''}."
            )
        factory.checked_for_interference.add(layout)

    @property
    def is_waiting(self) -> np.ndarray | None:
        """The rows that `reset` could not start, as in `BatchedEnv`; None if it always can."""
        backend = self._backend
        if isinstance(backend, BatchedEnv) and backend.can_wait:
            return backend.is_waiting.copy()
        return None

    def reset(self, indices: Any, seeds: Any, step: int | None = None) -> ResetBatch:
        """Returns `(observations, masks, errors)`. A seed of None continues the random stream."""
        int_seeds = [None if seed is None else int(seed) for seed in seeds]
        if isinstance(self._backend, BatchedEnv):
            return self._backend.reset(indices, int_seeds, step)
        return self._backend.reset(_to_list(indices), int_seeds, [step] * len(int_seeds))

    def step(self, indices: Any, actions: Any, step: int) -> StepBatch:
        """Returns `(next_observations, rewards, terminated, truncated, next_masks, errors)`.

        `step` is the step number of the first row, for messages. If an environment sets both flags,
        only `terminated` is true.
        """
        if isinstance(self._backend, BatchedEnv):
            return self._backend.step(indices, np.asarray(actions), step)
        env_actions = self.spaces.decode_actions(np.asarray(actions), step)
        return self._backend.step(
            _to_list(indices), env_actions, range(step, step + len(env_actions))
        )

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _to_list(indices: Any) -> Sequence[int]:
    return indices.tolist() if isinstance(indices, np.ndarray) else indices
