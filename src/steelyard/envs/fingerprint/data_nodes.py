"""Lists the children of data nodes: containers, arrays and instances of any other class."""

import functools
import hashlib
import inspect
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from types import MappingProxyType, MethodType
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from steelyard.envs.fingerprint import bytecode, origins
from steelyard.envs.fingerprint.traversal import (
    SCALAR_TYPES,
    EnvReference,
    Traversal,
    encode_scalars,
)
from steelyard.envs.ownership import ENV_TYPES

_RESOURCE_PACKAGES = frozenset(
    {"asyncio", "concurrent", "io", "itertools", "logging", "multiprocessing", "os", "queue"}
    | {"random", "socket", "ssl", "subprocess", "tempfile", "thread", "threading", "urllib3"}
)
"""Their instances hold process state, so only the type is hashed."""
_PICKLE_METHODS = ("__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__")


def expand_instance(traversal: Traversal, value: Any) -> list[Any]:
    value_type = type(value)
    match value:
        case MethodType():
            return [value.__func__, value.__self__]
        case property():
            return [value.fget, value.fset]
        case functools.cached_property():
            return [value.func]
        case functools.partial() | functools.partialmethod():
            return [value.func, value.args, dict(sorted(value.keywords.items()))]
        case EnvSpec():
            entry_point: Any = value.entry_point
            entry_point = EnvReference(entry_point) if isinstance(entry_point, str) else entry_point
            options = dict(sorted(value.kwargs.items())), value.max_episode_steps
            return [value.id.encode(), entry_point, *options, value.additional_wrappers]
        case PurePath():
            return [str(value)]
        case np.random.Generator():
            # The state advances with use, and an unseeded generator has 128 random bits.
            seed_sequence: Any = value.bit_generator.seed_seq
            is_seeded = np.max(seed_sequence.entropy) < 2**64
            return [seed_sequence.entropy, seed_sequence.spawn_key] if is_seeded else []
        case np.random.RandomState() | io.IOBase():
            return []
        case np.ndarray() | np.generic():
            return [*_expand_array(np.asarray(value)), getattr(value, "_mask", None)]
        case bytearray() | memoryview():
            return [bytes(value)]
        case dict() | MappingProxyType():
            items = traversal.list_items(value, value.items())
            return [
                *items,
                getattr(value, "default_factory", None),
                *_list_attributes(traversal, value),
            ]
        case list() | tuple():
            if (id(value), "0") in traversal.runtime_state:
                value = value[1:]
            elif value_type in (list, tuple) and SCALAR_TYPES.issuperset(map(type, value)):
                return [encode_scalars(value)]
            return [*value, *_list_attributes(traversal, value)]
    if not origins.is_installed_definition(value_type):
        bases = [base for base in value_type.__mro__[:-1] if origins.is_installed_definition(base)]
        has_native_state = any(name in vars(b) for b in bases for name in _PICKLE_METHODS)
        if has_native_state and not isinstance(value, ENV_TYPES):
            with suppress(Exception):
                return [*_reduce_object(value), *_list_attributes(traversal, value)]
        return _list_attributes(traversal, value)
    return _expand_installed_instance(traversal, value)


def _expand_installed_instance(traversal: Traversal, value: Any) -> list[Any]:
    value_type = type(value)
    package = value_type.__module__.partition(".")[0]
    if package.lstrip("_") in _RESOURCE_PACKAGES:
        return []
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if inspect.isbuiltin(value):
        return [value.__qualname__.encode(), value.__self__]
    if package == "pandas" and hasattr(value_type, "to_numpy"):
        # The pickle depends on the internal block layout.
        if hasattr(value_type, "columns"):
            return [value.index, *[column for _, column in value.items()]]
        labels = [getattr(value, name, None) for name in ("name", "index")]
        return [str(value.dtype).encode(), value.to_numpy(), *labels]
    if package in ("jax", "jaxlib", "torch") and hasattr(value_type, "__array__"):
        with suppress(Exception):
            return [np.asarray(value.detach().cpu() if package == "torch" else value)]
    attributes = _list_attributes(traversal, value)
    if attributes and not any(
        n in vars(b) for b in value_type.__mro__[:-1] for n in _PICKLE_METHODS
    ):
        return attributes
    try:
        return _reduce_object(value)
    except Exception:
        return attributes


def _list_attributes(traversal: Traversal, value: Any) -> list[Any]:
    if type(value) in (dict, list, tuple):
        return []
    attributes: dict[str, Any] = {}
    with suppress(AttributeError):
        attributes |= object.__getattribute__(value, "__dict__")
    for base in type(value).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if inspect.ismemberdescriptor(member):
                with suppress(AttributeError):  # The slot is empty.
                    attributes[name] = member.__get__(value)
    excluded = bytecode.find_state_attributes(type(value))  # type: ignore[arg-type]
    return traversal.list_items(
        value, sorted(i for i in attributes.items() if i[0] not in excluded)
    )


def _expand_array(array: np.ndarray) -> list[Any]:
    if array.dtype.names:
        content: Any = [array[name] for name in array.dtype.names]
    elif array.dtype.hasobject:
        content = array.ravel().tolist()
    else:
        content = hashlib.sha256(array.ravel().view(np.uint8)).digest()
    return [str(array.dtype).encode(), array.shape, content]


def _reduce_object(value: Any) -> list[Any]:
    """The object's state according to the pickle protocol."""
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced.encode()]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
