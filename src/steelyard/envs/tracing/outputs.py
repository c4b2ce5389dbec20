"""Validates what the methods of a `JaxEnv` return while they are traced, and fixes the dtypes."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
from jax import Array

from steelyard.envs.spaces.elements import build_element, get_jax_dtype
from steelyard.envs.spaces.factored_actions import ActionPart
from steelyard.envs.spaces.observations import list_subspaces
from steelyard.errors import SteelyardError
from steelyard.jax_utils.traced_function import is_prng_key


def unpack_result(result: Any, names: tuple[str, ...], label: str) -> Sequence[Any]:
    is_sequence = isinstance(result, tuple | list)
    if not is_sequence or len(result) != len(names):
        actual = f"{len(result)} values" if is_sequence else _describe_value(result)
        raise SteelyardError(f"{label} returned {actual}. Return ({', '.join(names)}).")
    return result


def parse_state(state: Any, label: str) -> Any:
    """`state` with an array for each leaf. A Python number becomes a weakly typed one."""

    def parse_leaf(path: Any, leaf: Any) -> Array:
        name = f"state{jax.tree_util.keystr(path)}"
        remedy = "Use arrays or numbers, nested in tuples, dicts or NamedTuples."
        return _to_array(leaf, f"{label} returned {name}", remedy)

    return jax.tree.map_with_path(parse_leaf, state)


def promote_state_types(initial_types: Any, next_types: Any, label: str) -> Any:
    """The shapes and dtypes that hold both states. As in `lax.scan`, weak types are promoted."""
    expected_structure: Any = jax.tree.structure(initial_types)
    structure: Any = jax.tree.structure(next_types)
    if structure != expected_structure:
        raise SteelyardError(
            f"{label} returned a state with the structure {structure!s:.400}, but reset returned "
            f"{expected_structure!s:.400}. Return the same structure from both, as the first value."
        )

    def promote_leaf(path: Any, initial: Any, leaf: Any) -> jax.ShapeDtypeStruct:
        dtype = initial.dtype
        if not is_prng_key(initial) and not is_prng_key(leaf):
            dtype = jnp.result_type(initial, leaf)
        if initial.shape != leaf.shape or any(
            x.dtype != dtype and not x.weak_type for x in (initial, leaf)
        ):
            raise SteelyardError(
                f"{label} returned state{jax.tree_util.keystr(path)} as {_describe_value(leaf)}, "
                f"but reset returned {_describe_value(initial)}. Keep its shape and dtype constant."
            )
        return jax.ShapeDtypeStruct(
            initial.shape, dtype, weak_type=initial.weak_type and leaf.weak_type
        )

    return jax.tree.map_with_path(promote_leaf, initial_types, next_types)


def parse_observation(observation: Any, space: gymnasium.Space, label: str) -> Any:
    _require_structure(observation, space, f"{label} returned observation")

    def parse_part(part: ActionPart) -> Array:
        subject = f"{label} returned observation" + "".join(f"[{key!r}]" for key in part.path)
        remedy = f"Return an element of {part.space!s:.300}, or change observation_space."
        array = _to_array(part.get_value(observation), subject, remedy)
        dtype, shape = get_jax_dtype(part.space), part.space.shape
        if (
            is_prng_key(array)
            or array.squeeze().shape != tuple(length for length in shape if length != 1)
            or (jnp.issubdtype(array.dtype, jnp.inexact) and dtype.kind != "f")
        ):
            raise SteelyardError(f"{subject} as {_describe_value(array)}. {remedy}")
        return jnp.asarray(array, dtype).reshape(shape)

    return build_element(space, parse_part)


def parse_reward_vector(reward: Any, names: Sequence[str] | None, label: str) -> Array:
    """A float32 vector. If `names` is None, it may have any length."""
    subject = f"{label} returned the reward"
    remedy = f"Return one scalar for each objective{'' if names is None else f' of {list(names)}'}."
    if isinstance(reward, Mapping):
        if names is not None and set(reward) != set(names):
            raise SteelyardError(f"{subject} with the keys {list(reward)}. {remedy}")
        reward = [reward[name] for name in names or reward]
    if isinstance(reward, tuple | list):
        # An action in a Box of shape (1,) gives that shape to the quantities that depend on it.
        reward = [_to_array(component, subject, remedy).squeeze() for component in reward]
    array = jnp.atleast_1d(_to_array(reward, subject, remedy))
    if array.ndim != 1 or (names is not None and len(array) != len(names)):
        raise SteelyardError(f"{subject} as {_describe_value(array)}. {remedy}")
    return jnp.asarray(array, jnp.float32)


def parse_terminated(terminated: Any, label: str) -> Array:
    subject = f"{label} returned terminated"
    remedy = "Return one boolean as the fourth value: False, if only time_limit ends episodes."
    array = _to_array(terminated, subject, remedy)
    if array.size != 1 or array.dtype != bool:
        raise SteelyardError(f"{subject} as {_describe_value(array)}. {remedy}")
    return array.reshape(())


def _require_structure(value: Any, space: gymnasium.Space, subject: str) -> None:
    if isinstance(space, gymnasium.spaces.Dict):
        is_valid = isinstance(value, Mapping) and set(value) == set(space.spaces)
        expected = f"a dict with the keys {list(space.spaces)}"
    elif isinstance(space, gymnasium.spaces.Tuple):
        is_valid = isinstance(value, tuple | list) and len(value) == len(space)
        expected = f"a tuple of {len(space)} values"
    else:
        return
    if not is_valid:
        raise SteelyardError(
            f"{subject} as {_describe_value(value)}. Return {expected}, as in observation_space."
        )
    for key, subspace in list_subspaces(space):
        _require_structure(value[key], subspace, f"{subject}[{key!r}]")


def _to_array(value: Any, subject: str, remedy: str) -> Array:
    try:
        return jnp.asarray(value)
    except TypeError, ValueError, OverflowError:
        raise SteelyardError(f"{subject} as {_describe_value(value)}. {remedy}") from None


def _describe_value(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype} of shape {value.shape}"
    if isinstance(value, Mapping):
        return f"a dict with the keys {list(value)!s:.200}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_describe_value, value)):.300}]"
    return "None" if value is None else f"a value of type {type(value).__name__}"
