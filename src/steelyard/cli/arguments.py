"""Parameter types that several commands use, and parsers for structured values."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from steelyard.errors import SteelyardError

if TYPE_CHECKING:
    from steelyard.objectives import Objective

_PARAMETERS_BY_FIELD = {
    "info=": "info_key",
    "unit=": "unit",
    "minimize": "direction",
    "maximize": "direction",
}

EnvArgument = Annotated[
    str, Argument(metavar="ENV", help="A Gymnasium id, module:callable or file.py:callable.")
]
RunDirectoryArgument = Annotated[Path, Argument(metavar="DIR", help="A run directory.")]
EnvOption = Annotated[
    str | None,
    Option("--env", metavar="ENV", help="The environment, if the run used your own code."),
]
EnvKwargOption = Annotated[
    list[str] | None,
    Option(
        "--env-kwarg",
        metavar="NAME=VALUE",
        help="A keyword argument of the environment, as JSON or else text; repeatable.",
    ),
]
StepsOption = Annotated[
    int | None, Option(metavar="N", help="Environment steps, summed over all instances.")
]
GammaOption = Annotated[float | None, Option(metavar="G", help="The discount factor, from 0 to 1.")]
SeedOption = Annotated[int, Option(metavar="S", help="The same seed gives the same result.")]
ScheduleOption = Annotated[
    str | None,
    Option(
        "--weights",
        metavar="SCHEDULE",
        help="The weights to train on: random (the default), sparse[:STEPS], regular[:EPISODES], "
        "fixed:1,2,3 or a CSV file.",
    ),
]
ObjectivesOption = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Names for the objectives; or repeat the option for each."),
]
ObjectiveOption = Annotated[
    list[str] | None,
    Option(
        "--objective",
        metavar="NAME[,FIELD...]",
        help="One objective; repeatable. The fields are info=KEY (by default, the next component "
        "of the reward), unit=UNIT and minimize, as in cost,info=gas_cost,unit=EUR,minimize.",
    ),
]
BaselineOption = Annotated[
    list[str] | None,
    Option(
        "--baseline",
        metavar="NAME=FILE.py:CALLABLE",
        help="A controller to compare the policy with; repeatable.",
    ),
]
EvaluationBudgetOption = Annotated[
    int | None,
    Option(metavar="N", help="The maximum steps for all evaluation, baselines included."),
]
WorkersOption = Annotated[
    int | None, Option(metavar="N", help="Processes that step the environments.")
]
TensorBoardOption = Annotated[
    bool, Option("--tensorboard", help="Write TensorBoard logs in the run directory.")
]
JsonOption = Annotated[bool, Option("--json", help="Print only JSON on stdout.")]
ClusterOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")
]


def parse_names(values: Sequence[str] | None) -> list[str] | None:
    """One comma-separated list, or the option repeated for names that contain commas."""
    if values and len(values) == 1:
        return [name.strip() for name in next(csv.reader(values[0].splitlines()), [])]
    return list(values) if values else None


def parse_objectives(
    names: Sequence[str] | None, descriptions: Sequence[str] | None
) -> list[str | Objective] | None:
    """The values of `--objectives`, followed by those of `--objective`."""
    if names is None and not descriptions:
        return None
    return [*(parse_names(names) or []), *map(_parse_objective, descriptions or [])]


def _parse_objective(text: str) -> str | Objective:
    from steelyard.objectives import Objective  # Deferred: imports NumPy.

    name, *fields = parse_names([text]) or [""]
    error = SteelyardError(
        f"Cannot parse --objective {text!r}. Give a name, and then at most one each of info=KEY, "
        "unit=UNIT and minimize or maximize, separated by commas."
    )
    if not name or name.startswith(("info=", "unit=")):
        raise error
    keywords: dict[str, Any] = {}
    for field in fields:
        key, equals, value = field.partition("=")
        parameter = _PARAMETERS_BY_FIELD.get(key + equals)
        if parameter is None or parameter in keywords or (equals and not value):
            raise error
        keywords[parameter] = value or key
    return Objective(name, **keywords) if keywords else name


def parse_baseline_options(values: Sequence[str] | None) -> dict[str, str] | None:
    return parse_assignments(values, "--baseline", "NAME=file.py:callable") or None


def parse_assignments(values: Sequence[str] | None, option: str, form: str) -> dict[str, str]:
    """Split each value at its first "=". Messages omit the values, which may be credentials."""
    assignments: dict[str, str] = {}
    for text in values or []:
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise SteelyardError(f"{option} takes {form}.")
        if name in assignments:
            raise SteelyardError(f"{option} names {name!r} twice. Give it once.")
        assignments[name] = value
    return assignments


def parse_env_kwargs(values: Sequence[str] | None) -> dict[str, Any] | None:
    """Parse each value as JSON, or as Python's True, False or None; otherwise it is text."""
    assignments = parse_assignments(values, "--env-kwarg", "NAME=VALUE, such as rooms=4")
    return {name: _parse_json_or_text(text) for name, text in assignments.items()} or None


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        # As text, "False" would be true.
        return {"True": True, "False": False, "None": None}.get(text, text)


def parse_named_numbers(values: Sequence[str], option: str) -> dict[str, float]:
    numbers = {}
    for text in values:
        name, _, number = text.rpartition("=")  # The last "=", since a name may contain one.
        if name in numbers:
            raise SteelyardError(f"{option} names {name!r} twice. Give it once.")
        try:
            numbers[name] = float(number if name else "")
        except ValueError:
            raise SteelyardError(f"{option} takes NAME=NUMBER, not {text!r}.") from None
    return numbers


def parse_goal(
    values: Sequence[str], objectives: Sequence[str], option: str = "--maximize"
) -> dict[str, float] | None:
    """One name, or the terms of a weighted sum, in which a bare name has weight 1."""
    terms = [f"{text}=1" if text in objectives or "=" not in text else text for text in values]
    return parse_named_numbers(terms, option) or None


def parse_agent_options(values: Sequence[str]) -> dict[str, Any]:
    """Parse values as JSON or plain text. The agent's config validates their types."""
    options = {}
    for text in values:
        name, equals, value = text.partition("=")
        if not equals:
            raise SteelyardError(f"--set takes OPTION=VALUE, such as hidden=64,64, not {text!r}.")
        options[name.replace("-", "_")] = _parse_value(value.strip())
    return options


def _parse_value(text: str) -> Any:
    if "," in text or text.startswith(("[", "(")):
        return [
            _parse_value(part.strip("[]() ")) for part in text.split(",") if part.strip("[]() ")
        ]
    try:
        return json.loads(text.lower().replace("none", "null"))
    except ValueError, RecursionError:
        try:
            return float(text)
        except ValueError:
            return text
