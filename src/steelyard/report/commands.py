"""The page's commands and code fragments, which must run from any working directory.

Everything that needs quoting is quoted here; assets/code.js only adds numbers.
"""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from steelyard.storage.run_directory import RunDirectory

_UNSTORED_OPTIONS = ("--env", "--env-kwarg", "--baseline")


class Command(NamedTuple):
    text: str
    missing_options: list[str]
    """The options that `text` lacks because the run does not store their values."""


def make_portable_command(directory: RunDirectory, command: str) -> Command:
    """`command` with absolute paths to the user's code, and without placeholders."""
    arguments, missing_options = [], []
    remaining = iter(shlex.split(command))
    for argument in remaining:
        if argument not in _UNSTORED_OPTIONS:
            arguments.append(argument)
            continue
        value = next(remaining)
        prefix = "".join(value.partition("=")[:2]) if argument == "--baseline" else ""
        if argument == "--env-kwarg":
            missing_options.append(f"{argument} {value}")
        elif reference := resolve_code_reference(value.removeprefix(prefix), directory.path):
            arguments += [argument, prefix + reference]
        else:
            missing_options.append(f"{argument} {prefix}FILE.py:FUNCTION")
    return Command(shlex.join(arguments), missing_options)


def encode_code_fragments(directory: RunDirectory, has_totals: bool) -> dict[str, Any]:
    settings = directory.load_settings()
    has_env = not make_portable_command(
        directory, directory.format_env_command("pick")
    ).missing_options
    env_option = directory.get_env_option()
    env = resolve_code_reference(env_option[1], directory.path) if has_env and env_option else None
    python_path = repr(str(directory.path))
    # Python keyword arguments, and the equivalent options.
    flags = {"discounted=True": "--discounted"} if not has_totals else {}
    flags |= {} if has_env else {"confirm=False": "--no-confirm"}
    return {
        "hasEnv": has_env,
        "hasActionMasks": bool(settings["spaces"].get("masked")),
        "pythonPath": python_path,
        "pythonLoadArguments": f"{python_path}, env={env!r}" if env else python_path,
        "pythonPickArguments": list(flags),
        "shellPick": directory.format_command(
            "pick", *(["--env", env] if env else []), *flags.values()
        ),
    }


def resolve_code_reference(reference: str, run_path: Path) -> str | None:
    """A form of "file.py:callable" or "module:callable" that is valid in any working directory.

    A relative path is searched in the working directory, then above `run_path`. Nothing is
    imported. None if there is no such form.
    """
    location, _, attribute = reference.rpartition(":")
    directories = list(run_path.parents)
    with suppress(OSError):  # A simulator may have removed the working directory.
        directories.insert(0, Path.cwd())

    def find_path(name: str) -> Path | None:
        # Unlike Path.expanduser, os.path.expanduser accepts an unknown user.
        paths = (parent / os.path.expanduser(name) for parent in directories)  # noqa: PTH111
        return next(filter(Path.is_file, paths), None)

    is_file = location.endswith(".py")
    if path := find_path(location if is_file else f"{location}.py"):
        return f"{path}:{attribute}"
    # A module of a local package is importable only from the directory that contains the package.
    is_local = "." in location and find_path(f"{location.replace('.', '/')}.py")
    return None if is_file or is_local else reference
