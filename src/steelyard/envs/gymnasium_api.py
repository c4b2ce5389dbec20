"""Calls `reset`, and checks that the results of `reset` and `step` follow Gymnasium's API."""

import re
import struct
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from steelyard.errors import SteelyardError

MAX_SEED = 2**31 - 1
"""The largest seed that training and evaluation pass to `reset`."""
_RANGE_ERRORS = (OverflowError, ValueError, TypeError, AssertionError, struct.error)
_SIGNATURE_ERROR = re.compile(r"reset\(\) (got|missing|takes)")


def get_episode_seed(episode_index: int) -> int:
    """Seeds distributed over the range that training uses, starting with `MAX_SEED`."""
    return (MAX_SEED - episode_index * 1_327_217_885) % (MAX_SEED + 1)


def reset_env(env: gymnasium.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    """Returns `(observation, info)`."""
    result = call_reset(env, seed)
    try:
        observation, info = result
        _ = info.get
    except TypeError, ValueError, AttributeError:
        raise make_api_error("reset", "(observation, info)", result) from None
    return observation, info


def call_reset(env: gymnasium.Env | VectorEnv, seed: int | None) -> Any:
    """Explains an error that the signature of `reset`, or the range of its seeds, has caused."""
    try:
        return env.reset(seed=seed)
    except Exception as error:
        if isinstance(error, TypeError) and _SIGNATURE_ERROR.search(str(error)):
            raise SteelyardError(
                f"Cannot call the environment's reset(): {error}. Define it as "
                "reset(self, *, seed=None, options=None), and call super().reset(seed=seed) in it."
            ) from error
        may_be_range_error = isinstance(error, _RANGE_ERRORS) or "seed" in str(error).lower()
        if seed and may_be_range_error and _accepts_seed(env, 0) and not _accepts_seed(env, seed):
            raise SteelyardError(
                f"The environment's reset() accepts seed=0, but raises {type(error).__name__}: "
                f"{error} for seed={seed}. Seeds range from 0 to {MAX_SEED:,}. If the simulator "
                "has a smaller range, pass it seed % N in reset()."
            ) from error
        raise


def _accepts_seed(env: gymnasium.Env | VectorEnv, seed: int) -> bool:
    try:
        env.reset(seed=seed)
    except Exception:
        return False
    return True


def unpack_step_result(result: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
    """Returns `(observation, reward, terminated, truncated, info)`."""
    try:
        observation, reward, terminated, truncated, info = result
        _ = info.get
        return observation, reward, bool(terminated), bool(truncated), info
    except TypeError, ValueError, AttributeError:
        expected = "(observation, reward, terminated, truncated, info)"
        raise make_api_error("step", expected, result) from None


def make_api_error(method: str, expected: str, result: Any) -> SteelyardError:
    return SteelyardError(
        f"The environment's {method}() returned {result!r:.200}. "
        f"Make it return {expected}, where info is a dict, as Gymnasium specifies."
    )
