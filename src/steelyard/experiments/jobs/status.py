"""A sweep's progress lines."""

import sys

from steelyard.formatting import escape_control_characters


def print_status(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)
