"""Detects wrappers that transform observations or rewards with running statistics."""

import copy
import inspect
import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from steelyard.envs.batched.inspection import find_normalizing_wrapper
from steelyard.envs.factory import EnvFactory
from steelyard.envs.loading import BUNDLED_PACKAGES
from steelyard.envs.spaces.codec import Spaces
from steelyard.envs.spaces.observations import MAX_OBSERVATION_SIZE
from steelyard.envs.validation.traces import record_trace
from steelyard.envs.vector.sync_env import SyncVectorEnv
from steelyard.envs.wrappers import list_layers

_STATISTIC_NAME = re.compile(
    r"mean|average|running|norm|standard|scal|whiten|variance|sigma|moment|statistic"
    r"|(?<![a-z])(var|std|m2|mu|rms|avg|ema|sum|min|max|stats)(?![a-z])"
)
_MAX_DEPTH = 2
_MAX_LIST_LENGTH = 10_000
_BASE_ATTRIBUTES = {*vars(gymnasium.Wrapper(gymnasium.Env())), "_saved_kwargs"}


class _Attribute(NamedTuple):
    namespace: dict[Any, Any]
    key: Any
    is_statistic: bool

    @property
    def value(self) -> Any:
        return self.namespace[self.key]


def find_wrapper_with_running_statistics(factory: EnvFactory, spaces: Spaces) -> str | None:
    """The name of the outermost wrapper whose statistics are not frozen."""
    if row_env := factory.row_env:
        return find_normalizing_wrapper(row_env.vector_env)
    for wrapper in list_layers(factory.get_open_instance())[:-1]:
        if hasattr(type(wrapper), "update_running_mean"):
            is_running = wrapper.get_wrapper_attr("update_running_mean")
        else:
            is_running = _depends_on_statistics(wrapper, factory, spaces)
        if is_running:
            return _get_name(wrapper)
    return None


def _get_name(wrapper: gymnasium.Env) -> str:
    """The class name, followed for a subclass by the library wrapper that it derives from."""
    name = type(wrapper).__name__
    for base in type(wrapper).__mro__[1:]:
        if "update_running_mean" in vars(base):
            return f"{name} (a {base.__name__})"
    return name


def _depends_on_statistics(wrapper: gymnasium.Env, factory: EnvFactory, spaces: Spaces) -> bool:
    """Whether the statistics that one rollout leaves in a user's wrapper change the next rollout.

    Only floats with names that match `_STATISTIC_NAME` are considered, because simulator state,
    such as a date or a battery's degradation, may also persist between episodes.
    """
    if type(wrapper).__module__.startswith(BUNDLED_PACKAGES):
        return False
    attributes = list(_list_numeric_attributes(vars(wrapper), type(wrapper).__name__))
    statistics = [attribute for attribute in attributes if attribute.is_statistic]
    if not statistics:
        return False
    initial = _save_values(attributes)
    with closing(SyncVectorEnv(factory, spaces, range(1))) as backend:
        try:
            expected = record_trace(backend, spaces)
            updated = _save_values(
                [attribute for attribute in statistics if not _is_count(attribute.value)]
            )
            _restore_values(initial + updated)
            if np.array_equal(record_trace(backend, spaces), expected):
                return False
            _restore_values(initial)  # The difference is noise unless this undoes it.
            return np.array_equal(record_trace(backend, spaces), expected)
        except Exception:
            return False  # Training will raise that error, with its step number.
        finally:
            _restore_values(initial)


def _list_numeric_attributes(
    namespace: dict[Any, Any], path: str, depth: int = 0
) -> Iterator[_Attribute]:
    for key, value in namespace.items():
        if key in _BASE_ATTRIBUTES:
            continue
        name = f"{path}.{key}"
        if _is_numeric(value):
            # A statistic may start as None or 0.
            may_be_float = not _is_count(value) or value == 0
            has_statistic_name = bool(_STATISTIC_NAME.search(name.lower()))
            yield _Attribute(namespace, key, may_be_float and has_statistic_name)
        elif depth < _MAX_DEPTH and type(value) is dict:
            yield from _list_numeric_attributes(value, name, depth + 1)
        elif depth < _MAX_DEPTH and _is_plain_object(value):
            yield from _list_numeric_attributes(vars(value), name, depth + 1)


def _is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer)


def _is_numeric(value: Any) -> bool:
    """False for data too large to be a statistic, to avoid copying it."""
    if isinstance(value, list | deque):
        return len(value) <= _MAX_LIST_LENGTH and all(map(_is_numeric, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fiub" and value.size <= MAX_OBSERVATION_SIZE
    return value is None or isinstance(value, int | float | np.number)


def _is_plain_object(value: Any) -> bool:
    is_excluded = isinstance(value, gymnasium.Env | gymnasium.Space | type)
    return hasattr(value, "__dict__") and not is_excluded and not inspect.ismodule(value)


def _save_values(attributes: list[_Attribute]) -> list[tuple[_Attribute, Any]]:
    return [(attribute, copy.deepcopy(attribute.value)) for attribute in attributes]


def _restore_values(saved: list[tuple[_Attribute, Any]]) -> None:
    """Mutates arrays and lists where possible, because other code may hold references to them."""
    for attribute, value in saved:
        current = attribute.value
        if not attribute.is_statistic and not _is_numeric(current):
            continue  # For example a connection that is opened on first use.
        if isinstance(current, np.ndarray) and _has_same_layout(current, value):
            if current.flags.writeable:
                current[...] = value
        elif isinstance(current, list | deque) and type(value) is type(current):
            current.clear()
            current.extend(copy.deepcopy(value))
        else:
            attribute.namespace[attribute.key] = copy.deepcopy(value)


def _has_same_layout(array: np.ndarray, other: Any) -> bool:
    return isinstance(other, np.ndarray) and (array.shape, array.dtype) == (
        other.shape,
        other.dtype,
    )
