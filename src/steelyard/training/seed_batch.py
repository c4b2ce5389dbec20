"""Train runs that differ only in their seeds with one compiled program.

Each run is an ordinary call of `train` or `resume`, in a coroutine. Its `JaxRunner` suspends it
with a chunk, and the chunks of all runs at the same step are computed in one call.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from steelyard.jax_utils.pytrees import count_bytes
from steelyard.storage.memory import get_available_memory
from steelyard.training.chunk import ChunkRange
from steelyard.training.chunk_length import ChunkTimer
from steelyard.training.coroutines import Coroutine

_MEMORY_FRACTION = 0.5
_HOST_COPY_COUNT = 6
"""Of a run's inputs: its own, stacked, and as outputs of two chunks, with a margin."""


class BatchAbortedError(Exception):
    """Raised in a run that its batch will not continue. The run can be resumed separately."""


class BatchableLoop(Protocol):
    """Hashable. Equal loops share a program."""

    @property
    def num_envs(self) -> int: ...

    def jit_for_seeds(self) -> Any:
        """A function of (inputs with a leading axis of seeds, *`get_scalars(...)`)."""

    def get_scalars(self, chunk_range: ChunkRange) -> tuple[Any, ...]: ...


class ChunkRequest(NamedTuple):
    loop: BatchableLoop
    inputs: Any
    chunk_range: ChunkRange


type BatchMember = Coroutine[ChunkRequest]
"""`suspend` returns the `ChunkRange` that was run, which may be shorter, and the loop's outputs."""

current_member: ContextVar[BatchMember | None] = ContextVar("current_member", default=None)


class SeedBatch:
    """`memory_share` is the fraction of the free memory that other processes leave to this one."""

    def __init__(self, memory_share: float = 1) -> None:
        self.size = 0
        """The number of seeds in the program; 0 until a run has requested a chunk."""
        self._memory_share = memory_share
        self._programs: dict[BatchableLoop, Any] = {}
        self._timer = ChunkTimer()

    def run(self, functions: Iterable[Callable[[], None]], should_stop: Callable[[], bool]) -> None:
        """Call `functions`, each of which trains one run, at most `size` at a time.

        If one raises, or `should_stop` is true between chunks, the other running ones get a
        `BatchAbortedError` and the rest are not called.
        """
        unstarted = deque(map(_create_member, functions))
        with ExitStack() as stack:
            for member in unstarted:
                stack.callback(_abort_member, member)
            while unstarted and not should_stop():
                members: list[BatchMember] = []
                while unstarted and len(members) < max(self.size, 1) and not should_stop():
                    (member := unstarted.popleft()).start()
                    if member.request:
                        members.append(member)
                        self.size = self.size or self._fit_size(member.request, len(unstarted) + 1)
                while any(member.request for member in members) and not should_stop():
                    self._run_chunk({m: m.request for m in members if m.request})

    def _run_chunk(self, requests: dict[BatchMember, ChunkRequest]) -> None:
        """Advance the earliest runs. Those resumed at other steps meet at a report point."""
        loop, _, chunk_range = min(requests.values(), key=lambda r: r.chunk_range.start_step)
        inputs = {
            member: request.inputs
            for member, request in requests.items()
            if (request.loop, request.chunk_range) == (loop, chunk_range)
        }
        if (
            max_step_count := self._timer.max_vector_steps * loop.num_envs
        ) < chunk_range.step_count:
            chunk_range = chunk_range._replace(step_count=max_step_count, is_last=False)
        # Padded, so that a run that has failed or is ahead causes no recompilation.
        rows = [*inputs.values()]
        stacked = jax.tree.map(lambda *x: np.stack(x), *rows, *rows[:1] * (self.size - len(rows)))
        if loop not in self._programs:
            self._programs[loop] = _compile_loop(requests[next(iter(inputs))], self.size)
        self._timer.start_chunk()
        outputs = jax.block_until_ready(
            self._programs[loop](stacked, *loop.get_scalars(chunk_range))
        )
        self._timer.finish_chunk(math.ceil(chunk_range.step_count / loop.num_envs))
        # Split on the host, where a slice is a view and needs no kernel launch.
        leaves, structure = jax.tree.flatten(jax.device_get(outputs))
        for index, member in enumerate(inputs):
            slices = [leaf[index, ...] for leaf in leaves]
            member.resume((chunk_range, jax.tree.unflatten(structure, slices)))

    def _fit_size(self, request: ChunkRequest, seed_count: int) -> int:
        """Compile for the largest equal division of `seed_count` that fits in memory."""
        budget = _get_free_memory() * _MEMORY_FRACTION * self._memory_share
        max_size = budget / (_HOST_COPY_COUNT * count_bytes(request.inputs))
        while True:
            size = math.ceil(seed_count / math.ceil(seed_count / max(int(max_size), 1)))
            self._programs[request.loop] = program = _compile_loop(request, size)
            required_bytes = _count_program_bytes(program)
            if size == 1 or required_bytes <= budget:
                return size
            max_size = size * budget / required_bytes


def _create_member(function: Callable[[], None]) -> BatchMember:
    def call_as_member() -> None:
        current_member.set(member)
        function()

    member: BatchMember = Coroutine(call_as_member)
    return member


def _abort_member(member: BatchMember) -> None:
    if member.request:
        with suppress(BatchAbortedError):
            member.resume(BatchAbortedError())


def _compile_loop(request: ChunkRequest, size: int) -> Any:
    loop, inputs, chunk_range = request
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((size, *x.shape), x.dtype), inputs)
    return loop.jit_for_seeds().lower(shapes, *loop.get_scalars(chunk_range)).compile()


def _count_program_bytes(program: Any) -> int:
    if (stats := program.memory_analysis()) is None:
        return 0
    return stats.argument_size_in_bytes + stats.output_size_in_bytes + stats.temp_size_in_bytes


def _get_free_memory() -> float:
    """The minimum over the host and the device."""
    stats = jax.local_devices()[0].memory_stats()
    device_bytes = stats["bytes_limit"] - stats["bytes_in_use"] if stats else math.inf
    return min(get_available_memory(), device_bytes)
