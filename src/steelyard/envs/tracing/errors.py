"""Reports an exception that the user's code raises while JAX traces it."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import jax

from steelyard.errors import SteelyardError

_LIBRARY_PACKAGES = {"jax", "jaxlib", "numpy", "steelyard", *sys.stdlib_module_names}
_TRACING_REMEDY = (
    "It runs on traced arrays, whose values Python cannot read. Use jax.numpy instead of NumPy, "
    "math, int() and float(); jnp.where instead of if; & | ~ instead of and, or, not; and "
    "jnp.asarray(table)[index] to index a list or a NumPy array."
)


@contextlib.contextmanager
def report_tracing_errors(label: str) -> Iterator[None]:
    try:
        yield
    except SteelyardError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        is_tracer_error = isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError)
        raise SteelyardError(
            f"{label} raised {type(error).__name__}{_format_location(error)}: {cause:.400}. "
            + (
                _TRACING_REMEDY
                if is_tracer_error
                else "Make it a pure function that jax.jit accepts."
            )
        ) from error


def _format_location(error: Exception) -> str:
    """The innermost line of the environment's code in the traceback."""
    locations = [
        f" at {Path(frame.f_code.co_filename).name}:{line_number}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARY_PACKAGES
    ]
    return locations[-1] if locations else ""
