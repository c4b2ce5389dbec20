"""Resolves an environment name: an id, module:callable or file.py:callable."""

import dataclasses
import functools
import importlib
import importlib.util
import os
import sys
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from steelyard.errors import SteelyardError, make_unknown_name_error

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

BUNDLED_PACKAGES = ("gymnasium.", "mo_gymnasium.", "steelyard.")
_REQUIREMENTS_BY_KEYWORD = {
    "mujoco": '"gymnasium[mujoco]"',
    "box2d": '"gymnasium[box2d]"',
    "highway": "highway-env",
    "mario": '"mo-gymnasium[mario]"',
    "nes_py": '"mo-gymnasium[mario]"',
}


def get_working_directory() -> Path | None:
    """None if it no longer exists, as after a simulator has removed its temporary directory."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None


def resolve_env_name(name: str) -> str:
    """Makes the path in "file.py:callable" absolute, so that `chdir` does not affect it."""
    path, _, attribute = name.rpartition(":")
    return f"{Path(path).expanduser().absolute()}:{attribute}" if path.endswith(".py") else name


def load_env_target(name: str) -> Any:
    """The registered `EnvSpec`, or the module attribute that `name` refers to."""
    location, _, attribute = name.rpartition(":")
    if name.endswith(".py"):
        raise SteelyardError(f"The file name {name} needs a function name too: {name}:make.")
    if location:
        module = (
            _import_file(Path(location).expanduser())
            if location.endswith(".py")
            else _import_module(location)
        )
        if attribute not in gymnasium.registry:  # Gymnasium's own form is module:Id-v0
            try:
                return functools.reduce(getattr, attribute.split("."), module)
            except AttributeError:
                callable_names = [key for key, value in vars(module).items() if callable(value)]
                raise make_unknown_name_error(
                    f"function in {location}", attribute, callable_names or ["make"]
                ) from None
    spec = find_registered_spec(attribute)
    if spec is None:
        error = make_unknown_name_error("environment", attribute, sorted(gymnasium.registry))
        raise SteelyardError(f"{error} For your own, write file.py:function or module:function.")
    return spec


def find_registered_spec(env_id: str) -> EnvSpec | None:
    if env_id not in gymnasium.registry:
        importlib.import_module("mo_gymnasium")
    return gymnasium.registry.get(env_id)


def is_bundled(spec: EnvSpec) -> bool:
    """Whether the entry point is in this package or a dependency, and so is trusted code."""
    return isinstance(spec.entry_point, str) and spec.entry_point.startswith(BUNDLED_PACKAGES)


def make_portable_spec(spec: EnvSpec) -> EnvSpec:
    """Replaces an entry point in `__main__` with its callable, which is pickled by value.

    Another process cannot import the user's script.
    """
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def make_missing_package_error(label: str, error: Exception) -> SteelyardError:
    requirement = next(
        (
            requirement
            for keyword, requirement in _REQUIREMENTS_BY_KEYWORD.items()
            if keyword in str(error).lower()
        ),
        None,
    )
    remedy = f"Run: pip install {requirement}" if requirement else "Install it, and try again."
    return SteelyardError(f"{label} needs a package that is not installed ({error}). {remedy}")


def _import_module(name: str) -> ModuleType:
    # A console script, unlike `python`, does not have the working directory on `sys.path`.
    _append_to_sys_path(Path.cwd())
    if not all(part.isidentifier() for part in name.split(".")):
        raise SteelyardError(f"{name!r} is neither a module name nor a path that ends in .py.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise SteelyardError(
                f"There is no module {name!r}. Check its name, or give a path: file.py:function."
            ) from None
        raise make_missing_package_error(name, error) from error


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SteelyardError(f"There is no file {path.absolute()}. Check the environment's path.")
    path = path.resolve()
    _append_to_sys_path(path.parent)
    # A unique module name, so that a file called env.py or random.py shadows no other module.
    name = f"{path.stem}_{zlib.crc32(bytes(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except ModuleNotFoundError as error:
        raise make_missing_package_error(path.name, error) from error
    return module


def _append_to_sys_path(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
