"""The traced function that acting, evaluation and ONNX export share."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from steelyard.agents.base import PolicyFn
from steelyard.jax_utils.compilation import jit
from steelyard.jax_utils.packing import PytreePacker
from steelyard.policy.calibration_table import CalibrationTable


class Controller(eqx.Module):
    """Maps one encoded observation to an action: `policy_fn`, with its calibration applied."""

    policy_fn: PolicyFn
    calibration_table: CalibrationTable | None = None

    @property
    def memory_size(self) -> int:
        return self.policy_fn.memory_size

    def __call__(
        self, memory: Array, observation: Array, weights: Array, mask: Array
    ) -> tuple[Array, Array]:
        if self.calibration_table is not None:
            weights = self.calibration_table.select_weights(weights)
        return self.policy_fn(memory, observation, weights / weights.sum(), mask)


def compile_controller(
    controller: Controller, batched: bool = False
) -> Callable[..., tuple[Array, Array]]:
    """Jit `controller` on packed buffers: passing each leaf costs more than the forward pass."""
    packer = PytreePacker.from_tree(controller)
    buffers = jax.device_put(packer.pack(controller))
    return functools.partial(_jit_packed_controller(packer, batched), buffers)


@functools.cache
def _jit_packed_controller(
    packer: PytreePacker, batched: bool
) -> Callable[..., tuple[Array, Array]]:
    def apply_controller(buffers: list[Array], *inputs: Array) -> tuple[Array, Array]:
        controller = packer.unpack(buffers, jnp)
        return (jax.vmap(controller) if batched else controller)(*inputs)

    return jit(apply_controller)
