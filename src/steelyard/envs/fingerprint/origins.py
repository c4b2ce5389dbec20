"""Classifies code as an installed, versioned package or as the user's source file."""

import functools
import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any


def is_installed(module_name: str, file: str | None) -> bool:
    """False for the user's scripts and modules, including editable installs."""
    package = module_name.partition(".")[0]
    if package == "steelyard":
        return True
    if file is None:
        return package in sys.stdlib_module_names
    return package != "__main__" and _is_installed_file(file)


def is_installed_namespace(namespace: Mapping[str, Any]) -> bool:
    """`is_installed` for a module's `__dict__` or a function's `__globals__`."""
    return is_installed(str(namespace.get("__name__")), namespace.get("__file__"))


def is_installed_definition(definition: Any) -> bool:
    """`is_installed` for a class or function."""
    name = str(definition.__module__)
    module = sys.modules.get(name) or sys.modules.get(name.partition(".")[0])
    return module is not None and is_installed_namespace(vars(module))


@functools.cache
def find_distribution(package: str) -> importlib.metadata.Distribution | None:
    """The distribution that provides a top-level package."""
    if not package or package in sys.stdlib_module_names:
        return None
    try:
        return importlib.metadata.distribution(package)
    except importlib.metadata.PackageNotFoundError:
        names = _map_packages_to_distributions().get(package)
        return importlib.metadata.distribution(min(names)) if names else None


@functools.cache
def find_version(package: str) -> str | None:
    distribution = find_distribution(package)
    return distribution.version if distribution else None


def find_module_specs(name: str, directory: Path) -> Iterator[ModuleSpec]:
    """The specs of a dotted name's packages and module, without importing any of them.

    `directory` is searched after `sys.path`. The iteration ends at an installed package.
    """
    package, *submodules = name.split(".")
    if not package.isidentifier() or package in sys.stdlib_module_names or package == "__main__":
        return
    spec = importlib.util.find_spec(package) or PathFinder.find_spec(package, [str(directory)])
    while spec is not None:
        yield spec
        locations = list(spec.submodule_search_locations or ())
        if not submodules or not locations or is_installed(package, spec.origin):
            return
        spec = PathFinder.find_spec(submodules.pop(0), locations)


@functools.cache
def _is_installed_file(file: str) -> bool:
    path = Path(file).resolve()
    directories = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib")]
    directories.append(site.getusersitepackages())
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or any(
        path.is_relative_to(Path(directory).resolve()) for directory in directories
    )


_map_packages_to_distributions = functools.cache(importlib.metadata.packages_distributions)
