"""The command line. Commands import their dependencies lazily, so that `--help` is fast."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from steelyard import __version__
from steelyard.cli import analyze, experiments, train
from steelyard.cli.output import print_text
from steelyard.errors import SteelyardError

# Plain help: Rich's takes longer to import than everything else together.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    train.train,
    train.resume,
    analyze.evaluate,
    analyze.pick,
    analyze.report,
    analyze.animate,
    analyze.export,
    train.check,
    train.agents,
    experiments.compare,
    experiments.reproduce,
):
    app.command()(command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"steelyard {__version__}")
        raise typer.Exit


@app.callback()
def steelyard(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train one agent on several objectives, then slide the weights whenever you like."""
    _enable_compilation_cache()


def _enable_compilation_cache() -> None:
    """Set environment variables, which JAX reads on import and child processes inherit."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    cache_directory = Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "steelyard", "jax"
    )
    with suppress(OSError):  # A read-only home only means compiling every time.
        cache_directory.mkdir(parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache_directory)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        # `obj` lets an error message print the corrected command.
        app(arguments, prog_name="steelyard", obj=arguments)
    except SteelyardError as error:
        print_text(f"Error: {error}", sys.stderr)
        sys.exit(1)
