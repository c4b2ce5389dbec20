"""The backend of `EnvPool` for a user's `VectorEnv`, which steps all its rows in one call."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.random import get_bit_generator, set_bit_generator

from steelyard.envs.batched.inspection import has_sub_envs
from steelyard.envs.batched.row_env import RowEnv
from steelyard.envs.batched.stepper import Frame
from steelyard.envs.factory import EnvFactory
from steelyard.envs.global_random import CachedGaussian
from steelyard.envs.spaces.batches import encode_observations, read_quantities, select_row
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.masks import get_info_mask
from steelyard.envs.spaces.values import fits_float32
from steelyard.envs.vector.row_checks import LateMaskCheck, clear_non_finite_rows
from steelyard.envs.vector.sync_env import ResetBatch, RowErrors, StepBatch
from steelyard.objectives import get_signs


class BatchedEnv:
    """Serves the first `num_envs` rows. A row that `step` omits must be reset before its next use.

    Without partial resets, a row cannot start an episode until the environment autoresets it, or
    until all rows are reset together. `is_waiting` marks it after `reset`. Its next `step` ignores
    the action, and returns zeros and `truncated`, so that the caller tries again.
    """

    def __init__(self, factory: EnvFactory, row_env: RowEnv, spaces: Spaces, num_envs: int) -> None:
        self._row_env, self._stepper, self._spaces = row_env, row_env.stepper, spaces
        self._can_seed_rows = row_env.has_independent_rows
        self._bit_generator = factory.store.instances[0].bit_generator
        self._cached_gaussian = CachedGaussian()
        self._late_masks = LateMaskCheck(spaces, factory.rejects_late_masks)
        self._signs = get_signs(spaces.objective_specs)
        self._num_envs = num_envs
        self.can_wait = num_envs > 1 and not self._stepper.can_reset_rows
        self.is_waiting = np.zeros(row_env.num_envs, bool)
        self._is_restarted = np.zeros(row_env.num_envs, bool)
        self._restart_frame: Frame | None = None
        """Holds the first observation of each row that `_is_restarted`."""
        self._info_kinds: dict[str, str] = {
            spec.info_key: "" for spec in spaces.objective_specs if spec.info_key is not None
        }
        """The dtype kind that each objective's batch had, where Gymnasium chooses it."""
        if not has_sub_envs(row_env.vector_env):
            self._info_kinds.clear()

    def reset(self, indices: Any, seeds: Sequence[int | None], step: int | None) -> ResetBatch:
        rows, stepper = np.asarray(indices, int), self._stepper
        row_seeds = np.full(stepper.num_envs, None, object)
        row_seeds[rows] = seeds
        is_seeded = any(seed is not None for seed in seeds)
        is_full = len(rows) == self._num_envs or self._restart_frame is None
        uses_seeds = is_seeded and (is_full or self._can_seed_rows)
        frame, is_ready = self._restart_frame, self._is_restarted[rows]
        if not is_ready.all() or uses_seeds:
            with self._use_own_generator():
                if is_full:
                    if uses_seeds:
                        np.random.seed(seeds[0])
                    all_seeds = [seeds[0] if seed is None else seed for seed in row_seeds]
                    frame, is_ready = self._row_env.reset_all_rows(all_seeds), rows >= 0
                elif stepper.can_reset_rows:
                    seed = row_seeds.tolist() if uses_seeds else None
                    is_selected = np.zeros(stepper.num_envs, bool)
                    is_selected[rows] = True
                    frame, is_ready = stepper.reset(seed, is_selected), rows >= 0
            if frame is not self._restart_frame:  # The environment may have reused its arrays.
                self._restart_frame, self._is_restarted[:] = frame, False
        self._is_restarted[rows], self.is_waiting[rows] = False, ~is_ready
        is_done = np.zeros(is_ready.sum(), bool)
        observations, masks, _, errors = self._read_rows(frame, rows[is_ready], is_done, None, step)
        return self._expand_rows(is_ready, observations, masks, errors)

    def step(self, indices: Any, actions: np.ndarray, step: int) -> StepBatch:
        self._spaces.require_finite_actions(actions, step)
        rows, stepper = np.asarray(indices, int), self._stepper
        is_active = ~self.is_waiting[rows]
        active_rows = rows[is_active]
        with self._use_own_generator():
            if len(active_rows) == stepper.num_envs:
                all_actions = np.empty_like(actions)
            else:
                all_actions = stepper.make_allowed_actions()
            all_actions[active_rows] = actions[is_active]
            result = stepper.step(all_actions)
        self._restart_frame, self._is_restarted = result.next_frame, result.is_restarted.copy()
        terminated, truncated = result.terminated[rows] & is_active, result.truncated[rows]
        is_done = (terminated | truncated)[is_active]
        frame = result.frame
        rewards = read_quantities(self._spaces, result.rewards, frame.info, active_rows, step)
        if self._info_kinds and not (stepper.mode is AutoresetMode.SAME_STEP and is_done.any()):
            self._check_info_dtypes(frame.info)
        *columns, errors = self._read_rows(frame, active_rows, is_done, rewards, step)
        observations, masks, rewards, errors = self._expand_rows(is_active, *columns, errors)
        return observations, rewards, terminated, truncated | ~is_active, masks, errors

    def close(self) -> None:
        self._cached_gaussian.restore()

    @contextlib.contextmanager
    def _use_own_generator(self) -> Iterator[None]:
        global_generator = get_bit_generator()
        set_bit_generator(self._bit_generator)
        try:
            yield
        finally:
            set_bit_generator(global_generator)

    def _read_rows(
        self,
        frame: Frame | None,
        rows: np.ndarray,
        is_done: np.ndarray,
        quantities: np.ndarray | None,
        step: int | None,
    ) -> tuple[np.ndarray, np.ndarray, Any, RowErrors]:
        """Returns `(observations, masks, rewards, errors)`."""
        assert frame is not None
        spaces = self._spaces
        observations = encode_observations(spaces, frame.observations, rows, step)
        masks = frame.masks[rows, : spaces.mask_size]
        if spaces.has_action_masks:
            for index in np.flatnonzero(frame.is_mask_invalid[rows] & ~is_done):
                # A mask computed from a NaN state is also invalid; the NaN is reported instead.
                if fits_float32(observations[index]):
                    spaces.parse_mask(select_row(frame.raw_masks, rows[index]), step=step)
        elif (raw_masks := get_info_mask(frame.info)) is not None:
            for index in np.flatnonzero(~frame.masks[rows].all(axis=1) & ~is_done)[:1]:
                self._late_masks.report_mask(select_row(raw_masks, rows[index]), False, step)
        errors = clear_non_finite_rows(spaces, observations, quantities, masks, [step] * len(rows))
        if not spaces.has_image_observations:
            observations = observations.astype(np.float32)
        rewards = None if quantities is None else (quantities * self._signs).astype(np.float32)
        return observations, masks, rewards, errors

    @staticmethod
    def _expand_rows(is_present: np.ndarray, *results: Any) -> Any:
        """Inserts zeros, or masks that allow all, for absent rows. The last result is errors."""
        if is_present.all():
            return results
        *arrays, errors = results
        indices, expanded = np.flatnonzero(is_present), []
        for array in arrays:
            shape = (len(is_present), *array.shape[1:])
            expanded.append(np.full(shape, array.dtype == bool, array.dtype))
            expanded[-1][indices] = array
        return *expanded, {int(indices[row]): error for row, error in errors.items()}

    def _check_info_dtypes(self, info: Mapping[str, Any]) -> None:
        for key, previous_kind in list(self._info_kinds.items()):
            kind = self._info_kinds[key] = np.asarray(info.get(key)).dtype.kind
            if "f" in (kind, previous_kind) and {kind, previous_kind} & set("iub"):
                del self._info_kinds[key]
                warnings.warn(
                    f"info[{key!r}] is an integer at some steps and a float at others. Gymnasium "
                    "casts all rows to the type of the first, which truncates the other rows' "
                    "values. Always return a float, such as 0.0.",
                    stacklevel=1,
                )
