"""A state that stays on the device while Python applies jitted functions to it at every step."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp

from steelyard.agents.base import Agent
from steelyard.jax_utils.compilation import jit
from steelyard.jax_utils.packing import PytreePacker
from steelyard.jax_utils.precision import disable_x64
from steelyard.training.buffer_usage import find_buffer_usage

StateFn = Callable[..., tuple[Any, Any]]
"""`(agent, state, *inputs) -> (state, output)`, defined at module level to be a cache key."""


class DeviceState:
    def __init__(self, agent: Agent, state: Any) -> None:
        self._agent, self.state = agent, state
        self._calls: dict[StateFn, _InPlaceCall] = {}

    @disable_x64
    def compile_functions(
        self,
        example_inputs: dict[StateFn, tuple],
        single_kernel_fn: StateFn | None = None,
        optimized_fn: StateFn | None = None,
    ) -> None:
        """Compile each new function for its example inputs, while the next one is traced.

        `single_kernel_fn` is compiled as one kernel. `optimized_fn` gets the optimization level
        for the run's step budget.
        """
        # One compile keeps two cores busy, and two compiles on the same cores slow each other.
        with ThreadPoolExecutor(max((os.process_cpu_count() or 1) // 2, 1)) as executor:
            for function, inputs in example_inputs.items():
                if function in self._calls:
                    continue
                self._calls[function] = call = _get_cached_call(
                    function,
                    self._agent,
                    self._packer,
                    PytreePacker.from_tree(inputs),
                    is_single_kernel=function is single_kernel_fn,
                    is_optimized=function is optimized_fn,
                )
                executor.submit(disable_x64(call.lower(self._buffers, inputs).compile))

    @property
    def state(self) -> Any:
        """Valid until the next `apply`, which donates its buffers."""
        return self._packer.unpack(self._buffers)

    @state.setter
    def state(self, state: Any) -> None:
        self._packer = PytreePacker.from_tree(state)
        self._buffers = jax.device_put(self._packer.pack(state))

    def apply(self, function: StateFn, *inputs: Any) -> Any:
        """Dispatch the compiled `function` asynchronously, and return its output."""
        return self._calls[function](self._buffers, inputs)


class _InPlaceCall:
    """Updates a list of buffers in place, passing only those that the function reads or writes."""

    def __init__(
        self,
        function: StateFn,
        agent: Agent,
        state_packer: PytreePacker,
        input_packer: PytreePacker,
        *,
        is_single_kernel: bool,
        is_optimized: bool,
    ) -> None:
        @functools.partial(jax.jit, inline=True)  # So that the two uses below need one trace.
        def apply_packed(buffers: list[Any], inputs: list[Any]) -> tuple[list[Any], Any]:
            arguments = input_packer.unpack(inputs, jnp)
            state, output = function(agent, state_packer.unpack(buffers, jnp), *arguments)
            return state_packer.pack(state, jnp), output

        shapes = state_packer.get_buffer_shapes()
        usage = find_buffer_usage(apply_packed, shapes, input_packer.get_buffer_shapes())
        self._written_indices, self._read_only_indices = usage
        self._input_packer = input_packer

        def apply_in_place(
            donated: list[Any], read_only: list[Any], inputs: list[Any]
        ) -> tuple[list[Any], Any]:
            indices = usage.written_indices + usage.read_only_indices
            passed = dict(zip(indices, donated + read_only, strict=True))
            buffers = [passed.get(i, jnp.empty_like(shape)) for i, shape in enumerate(shapes)]
            buffers, output = apply_packed(buffers, inputs)
            return [buffers[index] for index in usage.written_indices], output

        self._jitted = jit(
            apply_in_place,
            agent.run_spec.steps if is_optimized else None,
            is_single_kernel,
            donate_argnums=0,
        )

    def lower(self, buffers: list[Any], inputs: Any) -> jax.stages.Lowered:
        return self._jitted.lower(*self._select_arguments(buffers, inputs))

    def __call__(self, buffers: list[Any], inputs: Any) -> Any:
        new_buffers, output = self._jitted(*self._select_arguments(buffers, inputs))
        for index, buffer in zip(self._written_indices, new_buffers, strict=True):
            buffers[index] = buffer
        return output

    def _select_arguments(self, buffers: list[Any], inputs: Any) -> tuple[list[Any], ...]:
        donated = [buffers[index] for index in self._written_indices]
        read_only = [buffers[index] for index in self._read_only_indices]
        return donated, read_only, self._input_packer.pack(inputs)


_get_cached_call = functools.cache(_InPlaceCall)
