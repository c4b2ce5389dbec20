"""A digest of the code and data that determine an environment's behavior, equal in every process.

The user's code is traversed through its bytecode, globals and closures. Installed code is
identified by name and version. Files that an environment reads at run time are not covered.
"""

import hashlib
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from steelyard.envs.factory import EnvFactory
from steelyard.envs.fingerprint import bytecode, code_nodes, data_nodes, origins
from steelyard.envs.fingerprint.runtime_state import find_runtime_state
from steelyard.envs.fingerprint.traversal import (
    SCALAR_TYPES,
    EnvReference,
    SourceFile,
    Traversal,
    encode_constant,
    encode_scalars,
)

_MAX_SORT_KEY_NODES = 200


class Fingerprint(NamedTuple):
    digest: str
    """Covers everything except `versions`."""
    versions: dict[str, str]
    """The version of each installed top-level package that the value refers to."""
    source_file_count: int
    """How many of the user's files were hashed as source, without being run."""
    has_runtime_state: bool
    """Whether the code updates counters, caches or logs, which the digest omits."""


def compute_fingerprint(value: Any) -> Fingerprint:
    """`value` is anything accepted as `env`, or any other object. No environment is created."""
    root, traversal = _make_root(value), Traversal()
    digest = _hash_graph(traversal, root)
    # Runtime state is known only after all the code has been visited.
    if runtime_state := find_runtime_state(traversal):
        traversal = Traversal(runtime_state)
        digest = _hash_graph(traversal, root)
    versions = {name: origins.find_version(name) for name in sorted(traversal.packages)}
    known_versions = {name: version for name, version in versions.items() if version}
    return Fingerprint(digest, known_versions, traversal.source_file_count, bool(runtime_state))


def list_string_values(value: Any) -> set[str]:
    """The strings that `value` holds as data: not names, dict keys or literals in code."""
    traversal = Traversal()
    _hash_graph(traversal, _make_root(value))
    return traversal.string_values - traversal.objective_names


def _make_root(value: Any) -> Any:
    if isinstance(value, EnvFactory):
        root = _make_root(value.resolved_argument)
        return [root, dict(sorted(value.env_kwargs.items()))] if value.env_kwargs else root
    return EnvReference(value) if isinstance(value, str) else value


def _hash_graph(traversal: Traversal, root: Any) -> str:
    """The SHA-256 hex digest of the nodes reachable from `root`, in depth-first order."""
    digest, stack = hashlib.sha256(), [root]
    # The visit index and the node. Holding the node prevents reuse of a temporary object's id.
    visited: dict[Any, tuple[int, Any]] = {}
    while stack and not (traversal.is_sort_key and len(visited) > _MAX_SORT_KEY_NODES):
        value = stack.pop()
        value_type = type(value)
        if value_type is str:
            traversal.string_values.add(value)
            if (expansion := code_nodes.expand_string(traversal, value)) is None:
                digest.update(encode_scalars(value))
            else:
                stack.append(expansion)
        elif value_type in SCALAR_TYPES:
            digest.update(encode_scalars(value))
        elif (key := value if value_type in (EnvReference, SourceFile) else id(value)) in visited:
            digest.update(b"@%d;" % visited[key][0])
        else:
            # Whether equal immutable values are one object is an implementation detail.
            if value_type not in (tuple, frozenset) and not issubclass(value_type, np.generic):
                visited[key] = len(visited), value
            try:
                children = _expand_node(traversal, value)
            except Exception:
                children = [value_type]
            digest.update(b"(%d;" % len(children))
            stack.extend(reversed(children))
    return digest.hexdigest()


def _expand_node(traversal: Traversal, value: Any) -> list[Any]:
    """The children of `value` in the graph."""
    value_type = type(value)
    if value_type is EnvReference:
        return code_nodes.expand_reference(traversal, value.name, may_import=True)
    if value_type is SourceFile:
        return code_nodes.expand_source_file(traversal, value.path)
    if issubclass(value_type, type):
        return code_nodes.expand_class(traversal, value)
    if issubclass(value_type, ModuleType):
        return code_nodes.expand_module(traversal, value)
    if value_type is FunctionType:
        return code_nodes.expand_function(traversal, value)
    if value_type is CodeType:
        return [encode_constant(bytecode.summarize_code(value).instructions)]
    if isinstance(value, set | frozenset):
        return [value_type, *_sort_set_members(traversal, value)]
    return [value_type, *data_nodes.expand_instance(traversal, value)]


def _sort_set_members(traversal: Traversal, members: Any) -> list[Any]:
    """In an order that does not depend on `hash`, which differs between processes."""
    if all(type(member) is str or type(member) in SCALAR_TYPES for member in members):
        return sorted(members, key=encode_constant)
    if traversal.is_sort_key:
        return [len(members)]

    def compute_sort_key(member: Any) -> str:
        return _hash_graph(Traversal(traversal.runtime_state, is_sort_key=True), member)

    return sorted(members, key=compute_sort_key)
