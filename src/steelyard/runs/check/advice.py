"""The number of steps and the command that `check` suggests."""

import csv
import io
import json
import shlex
from collections.abc import Mapping, Sequence

from steelyard.envs.factory import EnvFactory
from steelyard.envs.stored_kwargs import describe_kwargs
from steelyard.objectives import Objective

TARGET_SIMULATOR_SECONDS = 300
_STEP_COUNTS = (10_000, 20_000, 50_000, 100_000, 200_000, 300_000)
"""Fewer than the first seldom learn anything. At the last, the agent's own time is minutes."""


def suggest_steps(seconds_per_step: float) -> int:
    """The largest count that takes the simulator at most `TARGET_SIMULATOR_SECONDS`."""
    return max(
        (count for count in _STEP_COUNTS if count * seconds_per_step <= TARGET_SIMULATOR_SECONDS),
        default=_STEP_COUNTS[0],
    )


def format_train_command(
    factory: EnvFactory, specs: Sequence[Objective], options: Mapping[str, int]
) -> str:
    """`specs` is empty if the caller gave no objectives. Options that are 0 are omitted."""
    options = {name: value for name, value in options.items() if value}
    if not isinstance(factory.argument, str):
        names = ["env_kwargs"] * bool(factory.env_kwargs) + ["objectives"] * bool(specs)
        keywords = {name: name for name in names} | options
        arguments = "".join(f", {name}={value}" for name, value in keywords.items())
        return f'steelyard.train(env{arguments}, out="runs/first")'
    words = ["steelyard", "train", factory.argument]
    for name, value in factory.env_kwargs.items():
        # Any other value may be a credential, and this output is often logged.
        is_shown = name in describe_kwargs(factory).kwargs
        text = json.dumps(value, default=lambda scalar: scalar.item()) if is_shown else "VALUE"
        words += ["--env-kwarg", f"{name}={text}"]
    for spec in specs:
        words += ["--objective", _format_objective(spec)]
    for name, count in options.items():
        words += [f"--{name}", str(count)]
    return shlex.join([*words, "--out", "runs/first"])


def _format_objective(spec: Objective) -> str:
    fields = [spec.name]
    fields += [f"info={spec.info_key}"] * (spec.info_key is not None)
    fields += [f"unit={spec.unit}"] * bool(spec.unit) + ["minimize"] * (spec.sign < 0)
    csv.writer(buffer := io.StringIO(), lineterminator="").writerow(fields)
    return buffer.getvalue()
