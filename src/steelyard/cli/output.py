"""Print results to stdout with control characters escaped, and redirect all other output."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

import typer


def print_text(text: object, stream: TextIO | None = None) -> None:
    from steelyard.formatting import escape_control_characters

    stream = stream or sys.stdout
    lines = "\n".join(map(escape_control_characters, str(text).split("\n")))
    encoding = stream.encoding or "utf-8"
    print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def print_json(data: Any) -> None:
    print(json.dumps(data, allow_nan=False))


@contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect the file descriptor too, which covers native code and worker processes."""
    saved_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)


@contextmanager
def guard_env_access(
    context: typer.Context, run_path: Path, alternative: str = ""
) -> Iterator[None]:
    """Redirect stdout, and if `--env` is missing, add the corrected command to the error."""
    from steelyard.envs.factory import EnvRequiredError
    from steelyard.storage.run_directory import RunDirectory

    try:
        with redirect_stdout_to_stderr():
            yield
    except EnvRequiredError as error:
        option = RunDirectory(run_path).get_env_option() or ["--env", "FILE.py:FUNCTION"]
        command = shlex.join(["steelyard", *context.obj, *option])
        raise EnvRequiredError(f"{error}\n  {command}\n{alternative}".rstrip()) from None
