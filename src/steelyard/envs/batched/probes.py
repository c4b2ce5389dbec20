"""Finds out from its behavior how a `VectorEnv` can be reset and seeded.

An environment may ignore `reset_mask`, or use a list of seeds as entropy for one generator, without
an error. A capability therefore needs positive evidence. Results are valid without either.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from steelyard.envs.batched.inspection import get_sub_env_values, has_sub_envs
from steelyard.envs.batched.stepper import Frame, VectorStep, VectorStepper
from steelyard.envs.gymnasium_api import get_episode_seed
from steelyard.envs.spaces.batches import encode_observations
from steelyard.errors import SteelyardError

RESET_TRIAL_COUNT = 16
SEED_TRACE_LENGTH = 8
NOISE_TRACE_COUNT = 12
NOISE_TRACE_LENGTH = 48
NOISE_FALSE_POSITIVE_RATE = 1e-9
"""For each traced value."""
MAX_TRACED_COMPONENTS = 256


def detect_partial_resets(stepper: VectorStepper) -> bool:
    """Whether `options["reset_mask"]` resets the selected rows and no others."""
    is_selected = np.arange(stepper.num_envs) == 0
    if has_sub_envs(stepper.env) and (
        stepper.mode is AutoresetMode.DISABLED or _reseeds_only_selected(stepper, is_selected)
    ):
        return True
    has_evidence = False
    for trial in range(RESET_TRIAL_COUNT):
        stepper.reset(get_episode_seed(trial))
        *_, step = islice(_generate_steps(stepper, trial, stops_at_first_end=True), 2)
        before = _trace_observations(stepper, step.next_frame)[1:]
        try:
            after = _trace_observations(stepper, stepper.reset(None, is_selected))[1:]
        except Exception:
            return False
        if not np.array_equal(after, before):
            return False
        restarted = _trace_observations(stepper, stepper.reset(None))[1:]
        has_evidence |= not np.array_equal(restarted, before)
    return has_evidence


def _reseeds_only_selected(stepper: VectorStepper, is_selected: np.ndarray) -> bool:
    """Unlike the observations, this is reliable in `MOSyncVectorEnv`, which returns stale ones."""
    stepper.reset(1)
    try:
        stepper.reset(0, is_selected)
    except Exception:
        return False
    return get_sub_env_values(stepper.env, "np_random_seed")[:2] == (0, 2)


def detect_row_seeds(stepper: VectorStepper) -> bool:
    """Whether `reset` takes a list of seeds, each of which determines the episode of its row."""
    seeds = [get_episode_seed(row) for row in range(stepper.num_envs)]
    traces = []
    for shift in (0, 1):
        try:
            frame = stepper.reset(seeds[shift:] + seeds[:shift])
        except Exception:
            return False
        columns = [_trace_observations(stepper, frame)]
        for step in islice(_generate_steps(stepper, 0, stops_at_first_end=True), SEED_TRACE_LENGTH):
            columns += [_trace_observations(stepper, step.frame), _trace_rewards(step, ())]
        traces.append(np.roll(np.hstack(columns), shift, axis=0))
    has_evidence = has_sub_envs(stepper.env) or bool((traces[0] != traces[0][0]).any())
    return has_evidence and np.array_equal(traces[0], traces[1])


def detect_seeded_partial_resets(stepper: VectorStepper) -> bool:
    """Whether a partial reset takes a list of seeds, with None for the other rows."""
    try:
        stepper.reset([0] + [None] * (stepper.num_envs - 1), np.arange(stepper.num_envs) == 0)
    except Exception:
        return False
    return True


def detect_shared_noise(stepper: VectorStepper, info_keys: Sequence[str]) -> bool:
    """Whether the rows of one `reset` are correlated, as when one price series serves them all.

    A one-way analysis of variance, of each observed value and each cumulative reward.
    """
    from scipy.special import fdtri

    means, variances = [], []
    for trial in range(NOISE_TRACE_COUNT):
        columns = [_trace_observations(stepper, stepper.reset(get_episode_seed(trial)))]
        totals: Any = 0
        for step in islice(
            _generate_steps(stepper, 0, stops_at_first_end=False), NOISE_TRACE_LENGTH
        ):
            rewards = _trace_rewards(step, info_keys)
            totals = totals + rewards
            columns += [_trace_observations(stepper, step.frame), rewards, totals]
        means.append(np.concatenate([column.mean(axis=0) for column in columns]))
        variances.append(np.concatenate([column.var(axis=0, ddof=1) for column in columns]))
    size = min(map(len, means))
    means, variances = ([values[:size] for values in traces] for traces in (means, variances))
    between = stepper.num_envs * np.var(means, axis=0, ddof=1)
    degrees = NOISE_TRACE_COUNT - 1, NOISE_TRACE_COUNT * (stepper.num_envs - 1)
    threshold = fdtri(*degrees, 1 - NOISE_FALSE_POSITIVE_RATE) * np.mean(variances, axis=0)
    return bool(((between > threshold) & (np.ptp(means, axis=0) > 0)).any())


def _generate_steps(
    stepper: VectorStepper, seed: int, stops_at_first_end: bool
) -> Iterator[VectorStep]:
    """Steps with random actions that are the same in all rows, as far as their masks allow.

    Stops at the latest when every row has ended, since an environment may not autoreset.
    """
    generator, spaces = np.random.default_rng(seed), stepper.spaces
    has_ended = np.zeros(stepper.num_envs, bool)
    while not (has_ended.any() if stops_at_first_end else has_ended.all()):
        action: Any = generator.uniform(-1, 1, spaces.action_size)
        if spaces.is_discrete:
            action = generator.integers(spaces.action_count)
        yield (step := stepper.step(stepper.make_allowed_actions(action)))
        has_ended |= step.terminated | step.truncated


def _trace_observations(stepper: VectorStepper, frame: Frame) -> np.ndarray:
    rows = np.arange(stepper.num_envs)
    values = encode_observations(stepper.spaces, frame.observations, rows, None)
    values = values.reshape(len(rows), -1)
    return _to_finite(values[:, :: -(-values.shape[1] // MAX_TRACED_COMPONENTS)])


def _trace_rewards(step: VectorStep, info_keys: Sequence[str]) -> np.ndarray:
    row_count = len(step.rewards)
    columns = [step.rewards, *(step.frame.info.get(key, np.zeros(row_count)) for key in info_keys)]
    try:
        return _to_finite(np.hstack([np.reshape(column, (row_count, -1)) for column in columns]))
    except (TypeError, ValueError) as error:
        raise SteelyardError(
            f"The vector environment's rewards, or info values {list(info_keys)}, are not numeric "
            f"arrays with {row_count} rows: {error}."
        ) from None


def _to_finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0).clip(-1e100, 1e100)
