"""The node types of an object graph, and the state of one traversal of it."""

import dataclasses
import marshal
from collections.abc import Mapping
from pathlib import Path
from types import CellType, FunctionType
from typing import Any

SCALAR_TYPES = frozenset({type(None), bool, int, float, complex, bytes})
_MARSHAL_VERSION = 2
"""The last version whose output does not depend on reference counts or string interning."""

type RuntimeState = set[tuple[int, str]]
"""The (id of the owner, name) of each counter, cache and log, which the digest excludes."""


@dataclasses.dataclass(frozen=True)
class EnvReference:
    """An id, "module:callable" or "file.py:callable" that may be imported."""

    name: str


@dataclasses.dataclass(frozen=True)
class SourceFile:
    path: Path


@dataclasses.dataclass
class Traversal:
    """The options of one traversal, and what it has found so far."""

    runtime_state: RuntimeState = dataclasses.field(default_factory=set)
    is_sort_key: bool = False
    """Whether this traversal only orders the members of a set, and so may stop early."""
    packages: set[str] = dataclasses.field(default_factory=set)
    string_values: set[str] = dataclasses.field(default_factory=set)
    objective_names: set[str] = dataclasses.field(default_factory=set)
    source_file_count: int = 0
    functions: list[FunctionType] = dataclasses.field(default_factory=list)
    classes: list[type] = dataclasses.field(default_factory=list)
    directories: list[str] = dataclasses.field(default_factory=list)
    """The directories of the user's modules. Paths under them are hashed as relative paths."""

    def describe_installed(self, module: str, name: str) -> list[Any]:
        self.packages.add(package := module.partition(".")[0])
        # A class or function may move between a package's private modules.
        return [f"{package if name else module} {name}".encode()]

    def add_directory(self, file: str | None) -> None:
        if file and (directory := str(Path(file).absolute().parent)) not in self.directories:
            self.directories.append(directory)

    def list_items(self, owner: Any, items: Any) -> list[Any]:
        children = []
        for key, item in items:
            if self.runtime_state and (id(owner), str(key)) in self.runtime_state:
                continue
            is_name = type(key) is str
            if is_name and key == "objectives" and isinstance(item, list | tuple):
                self.objective_names.update(name for name in item if isinstance(name, str))
            children += [encode_constant(key) if is_name else key, item]
        return children

    def list_members(self, owner: Any, namespace: Mapping[str, Any]) -> list[Any]:
        """The members of a class, module or function, except those that Python generates."""
        members = [
            (name, member)
            for name, member in sorted(namespace.items())
            if not name.startswith(("_abc_", "__annotat", "__loader__"))
            and (not is_dunder(name) or callable(member) or name == "__pydantic_fields__")
        ]
        return self.list_items(owner, members)


def get_closure_cells(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def encode_constant(value: Any) -> bytes:
    if isinstance(value, list | tuple | frozenset):
        parts = map(encode_constant, value)
        ordered = sorted(parts) if isinstance(value, frozenset) else parts
        return b"%s(%s)" % (type(value).__name__.encode(), b"".join(ordered))
    if type(value) is str or type(value) in SCALAR_TYPES:
        return encode_scalars(value)
    return repr(value).encode()


def encode_scalars(value: Any) -> bytes:
    """Encodes a string, a value of one of `SCALAR_TYPES`, or a list or tuple of such values."""
    return marshal.dumps(value, _MARSHAL_VERSION)
