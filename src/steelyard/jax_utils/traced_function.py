"""A snapshot of a JAX function, which later changes to the objects it read do not affect."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, Literal, subjaxprs


class TracedFunction:
    """`function`, traced for `arguments`. Calls must have the same structure, shapes and dtypes."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        # The precision is fixed when tracing, and a GPU defaults to TF32.
        with jax.default_matmul_precision("highest"):
            # A new function object, because JAX caches traces by the function's identity.
            trace = jax.make_jaxpr(functools.partial(function), return_shape=True)
            self._jaxpr, self.output_types = trace(*arguments)
        # A constant may be a view of a NumPy array that the caller modifies later.
        self._constants = [x if is_prng_key(x) else np.array(x) for x in self._jaxpr.consts]
        jaxprs = list(_iterate_jaxprs(self._jaxpr))
        equations = [equation for jaxpr in jaxprs for equation in jaxpr.eqns]
        self.primitive_names = [equation.primitive.name for equation in equations]
        self.values_digest = _hash_values(jaxprs)
        """Covers the constants and literals, which the text of a jaxpr abbreviates."""
        self._callbacks = [x.params["callback"] for x in equations if "callback" in x.params]

    def __call__(self, *arguments: Any) -> Any:
        outputs = jax.core.eval_jaxpr(self._jaxpr, self._constants, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(self.output_types), outputs)

    def compute_digest(self) -> bytes:
        """Equal only for equal computations. Python callbacks are compared by identity."""
        text = f"{self._jaxpr}{list(map(id, self._callbacks))}"
        return hashlib.sha256(text.encode() + self.values_digest).digest()


def is_prng_key(value: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(value, "dtype", bool), jax.dtypes.prng_key)


def _iterate_jaxprs(jaxpr: Jaxpr) -> Iterator[Jaxpr]:
    yield jaxpr
    for child in subjaxprs(jaxpr):
        yield from _iterate_jaxprs(child)


def _hash_values(jaxprs: list[Jaxpr]) -> bytes:
    digest = hashlib.sha256()
    for jaxpr in jaxprs:
        atoms = [*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars]
        for value in [*jaxpr.consts, *(atom.val for atom in atoms if isinstance(atom, Literal))]:
            array = np.asarray(jax.random.key_data(value) if is_prng_key(value) else value)
            digest.update(array.tobytes())
    return digest.digest()
