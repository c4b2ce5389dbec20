"""Traces a method of a `JaxEnv`, and rejects side effects that compiled code would not repeat."""

import functools
import pickle
import random
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from steelyard.envs.jax_env import JaxEnv
from steelyard.envs.tracing.errors import report_tracing_errors
from steelyard.errors import SteelyardError
from steelyard.jax_utils.traced_function import TracedFunction

_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)


def trace_pure_function(
    env: JaxEnv, label: str, function: Callable[..., Any], *arguments: Any
) -> TracedFunction:
    """`function` calls the method of `env` that `label` names."""
    attributes, random_state = _list_attribute_values(env), _serialize_random_state(env)
    with report_tracing_errors(label):
        traced = TracedFunction(function, *arguments)
    _require_same_attributes(env, label, attributes)
    if _serialize_random_state(env) != random_state:
        raise SteelyardError(
            f"{label} samples from NumPy's or Python's random generator, so the compiled code "
            "would repeat one sample forever. Use jax.random with the key argument."
        )
    with report_tracing_errors(label):
        repeated = TracedFunction(function, *arguments)
        if "pure_callback" in traced.primitive_names:  # It needs a vmap_method.
            jax.eval_shape(jax.vmap(traced), *jax.tree.map(_add_batch_axis, arguments))
    if "io_callback" in traced.primitive_names or (
        (traced.primitive_names, traced.values_digest)
        != (repeated.primitive_names, repeated.values_digest)
    ):
        raise SteelyardError(
            f"{label} is not pure: its result depends on more than its arguments, such as a "
            "counter, a clock, an io_callback or a random generator. Keep every value that "
            "changes in the state, and use jax.random with the key argument."
        )
    return traced


def _add_batch_axis(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((2, *leaf.shape), leaf.dtype)


def _get_attributes(env: JaxEnv) -> dict[str, Any]:
    return getattr(env, "__dict__", {})


def _list_attribute_values(env: JaxEnv) -> dict[str, list[Any]]:
    """Each attribute, followed by its items if it is a list or a dict."""

    def list_items(value: Any) -> list[Any]:
        items = value.values() if isinstance(value, dict) else value
        return list(items) if isinstance(value, list | dict) else []

    return {name: [value, *list_items(value)] for name, value in _get_attributes(env).items()}


def _require_same_attributes(env: JaxEnv, label: str, previous: dict[str, list[Any]]) -> None:
    for name, values in _list_attribute_values(env).items():
        if isinstance(getattr(type(env), name, None), functools.cached_property):
            # A value that was computed while tracing is invalid in the next trace.
            if name not in previous:
                del _get_attributes(env)[name]
        elif list(map(id, values)) != list(map(id, previous.get(name, ()))):
            raise SteelyardError(
                f"{label} modifies self.{name}, which compiled code cannot do. Keep every value "
                "that changes in the state that reset and step return, and set constants in "
                "__init__."
            )


def _serialize_random_state(env: JaxEnv) -> bytes:
    generators = [x for x in _get_attributes(env).values() if isinstance(x, _GENERATOR_TYPES)]
    return pickle.dumps((np.random.get_state(legacy=False), random.getstate(), generators))
