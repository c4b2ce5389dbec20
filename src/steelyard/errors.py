"""Errors caused by the user's arguments, files or environment."""

from collections.abc import Iterable
from difflib import get_close_matches


class SteelyardError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""


def make_unknown_name_error(kind: str, name: object, known: Iterable[str]) -> SteelyardError:
    """An error that suggests the closest matches to `name` in `known`, or else lists them all."""
    names = list(known)
    if matches := get_close_matches(str(name), names, n=3, cutoff=0.5):
        suggestion = f"Did you mean {_join_names(matches, 'or')}?"
    else:
        suggestion = f"Choose from {_join_names(names, 'and')}."
    return SteelyardError(f"Unknown {kind} {name!r}. {suggestion}")


def _join_names(names: list[str], conjunction: str) -> str:
    *others, last = [repr(name) for name in names]
    return f"{', '.join(others)} {conjunction} {last}" if others else last
