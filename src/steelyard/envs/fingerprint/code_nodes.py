"""Lists the children of code nodes: classes, functions, source files and references to them."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import gymnasium

from steelyard.envs import loading
from steelyard.envs.fingerprint import bytecode, origins
from steelyard.envs.fingerprint.traversal import (
    EnvReference,
    SourceFile,
    Traversal,
    encode_constant,
    get_closure_cells,
    is_dunder,
)

_REFERENCE_PATTERN = re.compile(r"(.+\.py|[\w.]+):[\w./-]+")


def expand_source_file(traversal: Traversal, path: Path) -> list[Any]:
    traversal.source_file_count += 1
    code = compile(path.read_bytes(), "<source>", "exec", dont_inherit=True)
    summary = bytecode.summarize_code(code)
    imports = _expand_imports(traversal, summary, path.parent)
    return [encode_constant(summary.instructions), *imports]


def expand_module(traversal: Traversal, module: ModuleType) -> list[Any]:
    if origins.is_installed_namespace(vars(module)):
        return traversal.describe_installed(module.__name__, "")
    return traversal.list_members(vars(module), vars(module))


def expand_string(traversal: Traversal, text: str) -> list[Any] | None:
    """The children of a string that is a path or an environment name; None for other strings."""
    for directory in traversal.directories:
        if text.startswith(directory) and text[len(directory) :][:1] in "/\\":
            return [b"relative path", text[len(directory) :].encode(errors="replace")]
    if len(text) < 1000 and not traversal.is_sort_key:
        with suppress(Exception):
            if ":" in text and _REFERENCE_PATTERN.fullmatch(text):
                return expand_reference(traversal, text, may_import=False)
            if text in gymnasium.registry or ("-v" in text and re.search(r"-v\d+$", text)):
                return [EnvReference(text)]
    return None


def expand_reference(traversal: Traversal, name: str, may_import: bool) -> list[Any]:
    location, _, attribute = name.rpartition(":")
    encoded = name.encode(errors="replace")
    if not location:
        return [encoded, loading.find_registered_spec(name)]
    # Running the file again would repeat its side effects, so its source is hashed.
    if location.endswith(".py") and (path := Path(location).expanduser()).is_file():
        return [attribute.encode(), SourceFile(path.resolve())]
    sources = _find_sources(traversal, location, Path.cwd())
    target = None
    is_user_module = any(isinstance(source, SourceFile) for source in sources)
    if location == "__main__" or (may_import and (is_user_module or "-v" in attribute)):
        with suppress(Exception):
            target = loading.load_env_target(name)
    return [encoded, sources, target]


def expand_class(traversal: Traversal, cls: type) -> list[Any]:
    if origins.is_installed_definition(cls):
        return traversal.describe_installed(cls.__module__, cls.__qualname__)
    traversal.classes.append(cls)
    traversal.add_directory(getattr(sys.modules.get(cls.__module__), "__file__", None))
    return [
        cls.__name__.encode(),
        type(cls),
        cls.__bases__,
        *traversal.list_members(cls, vars(cls)),
    ]


def expand_function(traversal: Traversal, function: FunctionType) -> list[Any]:
    code, namespace = function.__code__, function.__globals__
    captured = []
    for name, cell in get_closure_cells(function).items():
        with suppress(ValueError):  # The cell is empty.
            captured += traversal.list_items(cell, [(name, cell.cell_contents)])
    if origins.is_installed_namespace(namespace):
        label = traversal.describe_installed(namespace["__name__"], code.co_qualname)
        # A decorator from a package may wrap the user's function or capture their values.
        exported = getattr(sys.modules.get(function.__module__), function.__name__, None)
        if exported is function and origins.is_installed_definition(function):
            return traversal.describe_installed(function.__module__, function.__name__)
        return [*label, *captured]
    traversal.functions.append(function)
    traversal.add_directory(file := namespace.get("__file__"))
    summary = bytecode.summarize_code(code)
    children = [code, function.__defaults__, function.__kwdefaults__, *captured]
    children += [expand_string(traversal, text) for text in summary.strings]
    children += traversal.list_members(function, vars(function))
    for path in summary.global_paths:
        children += _read_global(traversal, namespace, path)
    return children + _expand_imports(traversal, summary, Path(file).parent if file else Path.cwd())


def _read_global(
    traversal: Traversal, namespace: dict[str, Any], path: tuple[str, ...]
) -> list[Any]:
    """Follows `module.name`, so that the rest of a user's module is not hashed."""
    for name in path:
        if (
            name not in namespace
            or is_dunder(name)
            or (id(namespace), name) in traversal.runtime_state
        ):
            return []
        value = namespace[name]
        if type(value) is not ModuleType or origins.is_installed_namespace(vars(value)):
            break
        namespace = vars(value)
    return traversal.list_items(None, [(name, value)])


def _expand_imports(
    traversal: Traversal, summary: bytecode.CodeSummary, directory: Path
) -> list[Any]:
    sources: list[Any] = []
    for module, level, names in summary.imports:
        for name in (module, *[f"{module}.{name}".lstrip(".") for name in names]):
            if level:
                parent = [directory, *directory.parents][level - 1]
                base = parent.joinpath(*name.split("."))
                paths = base / "__init__.py", base.with_name(f"{base.name}.py")
                sources += [SourceFile(path.resolve()) for path in paths if path.is_file()]
            else:
                sources += _find_sources(traversal, name, directory)
    return sources


def _find_sources(traversal: Traversal, module: str, directory: Path) -> list[Any]:
    sources: list[Any] = []
    with suppress(ImportError, ValueError):
        for spec in origins.find_module_specs(module, directory):
            if origins.is_installed(module, spec.origin):
                traversal.describe_installed(module, "")
            elif spec.origin and (path := Path(spec.origin).resolve()).is_file():
                sources.append(SourceFile(path) if path.suffix == ".py" else path.read_bytes())
    return sources
