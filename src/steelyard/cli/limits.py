"""Parse the values of `--at-least`, `--at-most` and `--target`."""

from collections.abc import Sequence
from typing import Any

from steelyard.cli.arguments import parse_named_numbers
from steelyard.errors import SteelyardError
from steelyard.pareto.selection.limits import Limit
from steelyard.preferences.parsing import parse_weights_text


def parse_limits(values: Sequence[str], option: str) -> dict[str, Limit]:
    """Each value is NAME=X for a limit on the mean, or NAME=X@P for one with a probability."""
    limits = {}
    for text in values:
        name, _, bound = text.rpartition("=")  # The last "=", since a name may contain one.
        if name in limits:
            raise SteelyardError(f"{option} names {name!r} twice. Give it once.")
        value, separator, probability = bound.partition("@")
        try:
            limits[name] = Limit(
                float(value if name else ""), probability=float(probability) if separator else None
            )
        except ValueError:
            raise SteelyardError(
                f"{option} takes NAME=NUMBER, or NAME=NUMBER@PROBABILITY as in cold=8@0.95, "
                f"not {text!r}."
            ) from None
    return limits


def parse_target(values: Sequence[str]) -> Any:
    """One list, such as 24,13 or cost=24,wear=13, or the option repeated as NAME=NUMBER."""
    if len(values) == 1:
        return parse_weights_text(values[0])
    return parse_named_numbers(values, "--target") or None
