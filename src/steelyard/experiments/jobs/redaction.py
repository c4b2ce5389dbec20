"""Removes the user's values, which may be credentials, from error messages."""

import hashlib
import re
import traceback
from pathlib import PurePath

from steelyard.envs.fingerprint.digest import list_string_values
from steelyard.experiments.jobs.job import Job

_MIN_LENGTH = 5
"""Shorter strings would match ordinary words."""
_FRAME_COUNT = 3


def format_digest(text: str) -> str:
    return f"<digest {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}>"


def format_error(error: BaseException) -> str:
    """The innermost frames and the message. Source lines may contain literals, so none is shown."""
    lines = [
        f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n'
        for frame in traceback.extract_tb(error.__traceback__, -_FRAME_COUNT)
    ]
    return "".join(["Traceback:\n", *lines, *traceback.format_exception_only(error)]).strip()


class Redactor:
    """Replaces each string that a job's functions and objects contain with its digest."""

    def __init__(self) -> None:
        self._values_by_id: dict[int, set[str]] = {}

    def redact(self, message: str, job: Job) -> str:
        # gymnasium.make appends all the keyword arguments to a constructor's TypeError.
        message = re.sub(r" with kwargs \(\{.*\}\)", "", message, flags=re.DOTALL)
        values = set()
        for owner in (job.env, job.weights, job.measure, job.env_kwargs, job.baselines):
            if id(owner) not in self._values_by_id:
                is_path = isinstance(owner, PurePath)
                self._values_by_id[id(owner)] = set() if is_path else list_string_values(owner)
            values |= {
                value for value in self._values_by_id[id(owner)] if len(value) >= _MIN_LENGTH
            }
        for value in sorted(values, key=lambda text: (-len(text), text)):
            for variant in (value, repr(value)[1:-1]):
                message = message.replace(variant, format_digest(value))
        return message
