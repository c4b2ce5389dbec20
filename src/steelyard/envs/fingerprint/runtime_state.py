"""Finds the variables that change while an environment runs, but do not configure it."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from steelyard.envs.fingerprint import bytecode
from steelyard.envs.fingerprint.traversal import (
    RuntimeState,
    Traversal,
    get_closure_cells,
)


def find_runtime_state(traversal: Traversal) -> RuntimeState:
    """The counters, caches and append-only logs that the visited functions update."""
    texts = (bytecode.summarize_code(function.__code__).text for function in traversal.functions)
    logs = bytecode.find_append_only_names("\n".join(texts))
    state = {(id(cls), name) for cls in traversal.classes for name in logs}
    for function in traversal.functions:
        paths = [*bytecode.find_state_paths(function.__code__), *[(name,) for name in logs]]
        for path in paths:
            with suppress(Exception):
                state.update(_resolve_path(traversal, function, path))
    return state


def _resolve_path(
    traversal: Traversal, function: FunctionType, path: tuple[str, ...]
) -> Iterator[tuple[int, str]]:
    cells = get_closure_cells(function)
    root, *names = path
    if root == "cls" or path[:2] == ("self", "__class__"):
        method = function.__name__
        owners: list[Any] = [
            cls
            for cls in traversal.classes
            if inspect.unwrap(inspect.getattr_static(cls, method, len)) is function
        ]
        names = [name for name in names if name != "__class__"]
    elif root in cells:
        owners = [cells[root].cell_contents if names else cells[root]]
    elif root in function.__code__.co_varnames or root not in function.__globals__:
        return
    else:
        owners = [function.__globals__[root] if names else function.__globals__]
    *parents, key = names or [root]
    for owner in owners:
        owner = functools.reduce(inspect.getattr_static, parents, owner)
        yield id(vars(owner) if isinstance(owner, ModuleType) else owner), key
