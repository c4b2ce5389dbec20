"""Find the buffers that a function reads and writes. This is the runners' only use of jaxprs."""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple


class BufferUsage(NamedTuple):
    written_indices: list[int]
    read_only_indices: list[int]


def find_buffer_usage(jitted_function: Any, buffers: list[Any], *arguments: Any) -> BufferUsage:
    """Trace `(buffers, *arguments) -> (new buffers, output)`. Only shapes and dtypes are read.

    A buffer that is returned unchanged and has no other use is in neither list.
    """
    jaxpr = jitted_function.trace(buffers, *arguments).jaxpr.jaxpr
    uses = chain(jaxpr.outvars, *(equation.invars for equation in jaxpr.eqns))
    use_counts = Counter(map(id, uses))
    usage = BufferUsage([], [])
    for index, variable in enumerate(jaxpr.invars[: len(buffers)]):
        if jaxpr.outvars[index] is not variable:
            usage.written_indices.append(index)
        elif use_counts[id(variable)] > 1:
            usage.read_only_indices.append(index)
    return usage
