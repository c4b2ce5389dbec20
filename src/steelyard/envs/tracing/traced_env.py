"""A `JaxEnv` as a `CompiledEnv` that is compared by what it computes."""

import copy
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from steelyard.envs.compiled import CompiledEnv, Outcome
from steelyard.envs.jax_env import JaxEnv, overrides_method
from steelyard.envs.spaces.elements import build_element, get_jax_dtype
from steelyard.envs.tracing import outputs
from steelyard.envs.tracing.declaration import parse_declaration
from steelyard.envs.tracing.purity import trace_pure_function
from steelyard.jax_utils.precision import disable_x64
from steelyard.jax_utils.traced_function import TracedFunction, is_prng_key
from steelyard.objectives import Objective


class TracedEnv(CompiledEnv):
    """A validated snapshot of `definition`.

    Compiled loops are cached by their environment. Two snapshots are equal if their jaxprs and
    constants are, so equal definitions share those loops and a modified one never gets stale code.

    In its states, PRNG keys are replaced with their data, which a checkpoint can store.
    """

    @disable_x64
    def __init__(self, definition: JaxEnv) -> None:
        # JAX caches the traces of bound methods, such as a `scan` body, by the instance's identity.
        self.definition = copy.copy(definition)
        self._label = getattr(definition, "__name__", type(definition).__name__)
        self._spaces, self.time_limit = parse_declaration(self.definition, self._label)
        self._key_type = jax.eval_shape(jax.random.key, 0)
        self._state_types: Any = None

        self._reset = self._trace_method("reset", self._key_type)
        self._state_types = self._reset.output_types[0]
        action_types = build_element(
            self.action_space,
            lambda part: jax.ShapeDtypeStruct(part.space.shape, get_jax_dtype(part.space)),
        )
        # A state that starts as a Python integer may become a float, and then make others floats.
        while True:
            initial_types = self._state_types
            self._step = self._trace_method("step", initial_types, action_types, self._key_type)
            self._reset_from = None
            if overrides_method(definition, "reset_from"):
                self._reset_from = self._trace_method("reset_from", initial_types, self._key_type)
            if _list_dtypes(initial_types) == _list_dtypes(self._state_types):
                break

        functions = filter(None, (self._reset, self._step, self._reset_from))
        digests = tuple(function.compute_digest() for function in functions)
        self._identity = digests, self._spaces, self.time_limit
        self._state_structure: Any = jax.tree.structure(self._state_types)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TracedEnv)
            and self._identity == other._identity
            and self._state_structure == other._state_structure
        )

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        return TracedEnv, (self.definition,)

    @property
    def objectives(self) -> tuple[str | Objective, ...]:
        specs = self._spaces.objective_specs
        return tuple(spec.name if spec == Objective(spec.name) else spec for spec in specs)

    @property
    def observation_space(self) -> gymnasium.Space:
        return self._spaces.observation_space

    @property
    def action_space(self) -> gymnasium.Space:
        return self._spaces.action_space

    @property
    def angular_actions(self) -> tuple[int, ...]:
        return self._spaces.angles

    def reset(self, previous: Any, key: Array) -> tuple[Any, Any]:
        if previous is None or self._reset_from is None:
            state, observation = self._reset(key)
        else:
            state, observation = self._reset_from(self._unpack_state(previous), key)
        return self._pack_state(state), observation

    def step(self, state: Any, action: Any, key: Array) -> Outcome:
        values = build_element(
            self.action_space,
            lambda part: jnp.asarray(part.get_value(action), get_jax_dtype(part.space)),
        )
        next_state, *results = self._step(self._unpack_state(state), values, key)
        return Outcome(self._pack_state(next_state), *results)

    def render(self, state: Any) -> np.ndarray:
        return np.asarray(self.definition.render(self._unpack_state(state)))

    def _trace_method(self, name: str, *argument_types: Any) -> TracedFunction:
        """Promotes `_state_types` to hold the state that the method returns."""
        label = f"{self._label}.{name}"
        names = Outcome._fields if name == "step" else Outcome._fields[:2]

        def call_method(*arguments: Any) -> tuple[Any, ...]:
            result = getattr(self.definition, name)(*arguments)
            state, observation, *feedback = outputs.unpack_result(result, names, label)
            values = (
                outputs.parse_state(state, label),
                outputs.parse_observation(observation, self.observation_space, label),
            )
            if not feedback:
                return values
            reward = outputs.parse_reward_vector(feedback[0], self._spaces.objectives, label)
            return *values, reward, outputs.parse_terminated(feedback[1], label)

        traced = trace_pure_function(self.definition, label, call_method, *argument_types)
        if name != "reset":
            next_types = traced.output_types[0]
            self._state_types = outputs.promote_state_types(self._state_types, next_types, label)
        return traced

    def _pack_state(self, state: Any) -> Any:
        def pack_leaf(leaf_type: Any, leaf: Any) -> Array:
            if is_prng_key(leaf_type):
                return jax.random.key_data(leaf)
            return jnp.asarray(leaf, leaf_type.dtype)

        return jax.tree.map(pack_leaf, self._state_types, state)

    def _unpack_state(self, state: Any) -> Any:
        def unpack_leaf(leaf_type: Any, leaf: Any) -> Array:
            if is_prng_key(leaf_type):
                return jax.random.wrap_key_data(leaf, dtype=leaf_type.dtype)
            return leaf

        return jax.tree.map(unpack_leaf, self._state_types, state)


def _list_dtypes(types: Any) -> list[Any]:
    return [leaf.dtype for leaf in jax.tree.leaves(types)]
