"""The form of `env_kwargs` in a run directory, which holds no secrets and names no resources.

Numbers, booleans, None and containers of them are stored. Any other value is replaced by its
digest, so the user must pass it again.
"""

import json
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.fingerprint.digest import compute_fingerprint
from steelyard.envs.kwargs import list_parameters

_MAX_JSON_LENGTH = 10_000


class StoredKwargs(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its fields are part of the settings' "env_factory"."""

    kwargs: dict[str, Any] = {}
    """Encoded by `_encode_value`."""
    kwarg_digests: dict[str, str] = {}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> StoredKwargs:
        return msgspec.convert(data, cls)

    def to_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)

    @property
    def names(self) -> list[str]:
        return [*self.kwargs, *self.kwarg_digests]

    def decode_values(self) -> dict[str, Any]:
        """Raises ValueError for anything that `describe_kwargs` would not have stored."""
        return {name: _decode_value(value) for name, value in self.kwargs.items()}

    def list_differences(self, other: StoredKwargs) -> list[str]:
        """The names whose values differ, or that only one side has."""
        own, others = self._get_comparable_values(), other._get_comparable_values()
        return [
            name
            for name in own | others
            if name not in own or name not in others or own[name] != others[name]
        ]

    def _get_comparable_values(self) -> dict[str, Any]:
        # The command line has no tuples, so they are equal to lists.
        encoded = json.dumps(self.kwargs)
        values = json.loads(encoded, object_pairs_hook=_drop_tuple_tag)
        return {name: values[name] for name in self.kwargs} | self.kwarg_digests


def describe_kwargs(factory: EnvFactory) -> StoredKwargs:
    """Cached, so call it before an instance exists: a constructor may modify its arguments."""
    if factory.stored_kwargs is None:
        factory.stored_kwargs = _make_stored_kwargs(factory.env_kwargs, factory.target)
    return factory.stored_kwargs


def _make_stored_kwargs(env_kwargs: Mapping[str, Any], target: Any) -> StoredKwargs:
    stored = StoredKwargs()
    # A parameter whose default is text may be a path, and `open` takes a number as a descriptor.
    text_parameters = {
        name
        for name, default in (list_parameters(target) if env_kwargs else [])
        if isinstance(default, str | bytes | PurePath)
    }
    for name, value in env_kwargs.items():
        try:
            encoded = _encode_value(value)
            is_safe = name not in text_parameters and len(json.dumps(encoded)) <= _MAX_JSON_LENGTH
        except ValueError, RecursionError:
            is_safe = False
        if is_safe:
            stored.kwargs[name] = encoded
        else:
            comparable = str(value) if isinstance(value, PurePath) else value
            stored.kwarg_digests[name] = compute_fingerprint([comparable]).digest
    return stored


def _encode_value(value: Any) -> Any:
    """JSON, with a one-key object as the tag of each type that JSON lacks."""
    if isinstance(value, np.integer | np.floating | np.bool_):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return {"float()": str(value)}
    if value is None or type(value) in (bool, int, float):
        return value
    if type(value) is list:
        return [_encode_value(item) for item in value]
    if type(value) is tuple:
        return {"tuple()": _encode_value(list(value))}
    if type(value) is dict and all(type(key) is str and key.isidentifier() for key in value):
        return {key: _encode_value(item) for key, item in value.items()}
    raise ValueError(f"a {type(value).__name__} is not stored")


def _decode_value(data: Any) -> Any:
    match data:
        case None | bool() | int() | float():
            return data
        case list():
            return [_decode_value(item) for item in data]
        case {"float()": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple()": list() as items}:
            return tuple(_decode_value(items))
        case dict() if all(key.isidentifier() for key in data):
            return {key: _decode_value(item) for key, item in data.items()}
    raise ValueError("env_kwargs may hold only numbers, booleans, None and containers of them")


def _drop_tuple_tag(pairs: list[tuple[str, Any]]) -> Any:
    return dict(pairs).get("tuple()", dict(pairs))
