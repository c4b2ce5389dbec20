"""Reject a training state that does not fit in memory, before it is allocated."""

from typing import Any

import jax

from steelyard.errors import SteelyardError
from steelyard.jax_utils.pytrees import count_bytes
from steelyard.storage.memory import get_available_memory

# Resuming holds the checkpoint as well as the state, and the rest of the process needs memory too.
_HOST_OVERHEAD_FACTOR = 1.25


def check_available_memory(shapes: Any, is_restoring: bool) -> None:
    """If `is_restoring`, the checkpoint is already loaded, so it is not counted again."""
    state_bytes = count_bytes(shapes)
    device_stats = jax.local_devices()[0].memory_stats()
    if device_stats:
        free_bytes = device_stats["bytes_limit"] - device_stats["bytes_in_use"]
        _require_memory(state_bytes, state_bytes, free_bytes, "device memory")
    host_bytes = state_bytes * (_HOST_OVERHEAD_FACTOR + (0 if device_stats else 1) - is_restoring)
    _require_memory(
        state_bytes, host_bytes, get_available_memory(), "memory, including that needed to resume"
    )


def _require_memory(state_bytes: int, required_bytes: float, free_bytes: int, label: str) -> None:
    if required_bytes > free_bytes:
        raise SteelyardError(
            f"This agent's replay buffer and networks take {state_bytes / 1e9:,.2f} GB and need "
            f"{required_bytes / 1e9:,.2f} GB of {label}, but {free_bytes / 1e9:,.2f} GB is free. "
            "Lower `capacity` or `hidden`, or use smaller observations."
        )
