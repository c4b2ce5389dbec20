"""Renders the report as one self-contained HTML file."""

import itertools
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from steelyard.errors import SteelyardError
from steelyard.objectives import Objective, get_stored_specs
from steelyard.pareto.totals import QUANTILE_LEVELS
from steelyard.report.content import RunContent, encode_objective
from steelyard.report.tables import build_table, format_indicators, format_settings
from steelyard.storage.atomic import write_atomically
from steelyard.storage.run_directory import REPORT_FILENAME, RunDirectory

STYLE_FILENAMES = ("theme.css", "page.css", "trade_off.css")
SCRIPT_FILENAMES = (
    "dom.js",
    "numbers.js",
    "model.js",
    "selection.js",
    "controls.js",
    "notices.js",
    "totals.js",
    "comparison.js",
    "code.js",
    "plotting.js",
    "layers.js",
    "scatter_charts.js",
    "parallel_chart.js",
    "front_view.js",
    "curve_charts.js",
    "page.js",
)
OVERLAY_FILENAME = "overlay.html"


def write_report(folders: Sequence[Path | str] | Path | str, out: Path | str | None = None) -> Path:
    """Writes a report of the run directories `folders`, overlaid, and returns its path.

    By default it is report.html in the run's directory or, for several runs, overlay.html in the
    first one's, so that the run keeps its own report.
    """
    paths = [folders] if isinstance(folders, Path | str) else folders
    directories = [RunDirectory(path) for path in paths]
    if not directories:
        raise SteelyardError("A report needs at least one run directory.")
    output_path = directories[0].path if out is None else Path(out).expanduser()
    objectives = _load_common_objectives(directories)
    if output_path.is_dir():
        is_own_report = len(directories) == 1 and output_path.samefile(directories[0].path)
        output_path /= (
            OVERLAY_FILENAME
            if RunDirectory(output_path).contains_run and not is_own_report
            else REPORT_FILENAME
        )
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise SteelyardError(f"out must be a directory or a file name ending in .html, not {out}.")
    runs = map(RunContent.load, directories, _make_run_names(directories), itertools.count())
    page = _render_page(list(runs), objectives)
    write_atomically(output_path, page.encode(errors="replace"))
    return output_path


def _load_common_objectives(directories: list[RunDirectory]) -> tuple[Objective, ...]:
    specs = [get_stored_specs(directory.load_settings()["spaces"]) for directory in directories]
    expected, *others = [[f"{item.direction} {item.label!r}" for item in row] for row in specs]
    for directory, actual in zip(directories[1:], others, strict=True):
        if actual != expected:
            raise SteelyardError(
                f"Cannot overlay runs with different objectives: {directories[0].path} has "
                f"{', '.join(expected)}; {directory.path} has {', '.join(actual)}. "
                "Report on them separately."
            )
    return specs[0]


def _make_run_names(directories: list[RunDirectory]) -> list[str]:
    """The shortest suffixes of the paths that distinguish them."""
    paths = [directory.path for directory in directories]
    for length in itertools.count(1):
        names = [str(Path(*path.parts[-length:])) for path in paths]
        if len(set(names)) == len(set(paths)):
            break
    return names


def _read_asset(filename: str) -> str:
    return (files(__package__) / "assets" / filename).read_text("utf-8")


def _render_page(runs: list[RunContent], objectives: tuple[Objective, ...]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read_asset), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("page.html").render(
        data={
            "objectives": list(map(encode_objective, objectives)),
            "quantileLevels": QUANTILE_LEVELS.tolist(),
            "runs": [run.to_json() for run in runs],
        },
        runs=runs,
        objectives=objectives,
        envs=list(dict.fromkeys(run.settings["env"] for run in runs)),
        indicators=build_table(runs, format_indicators),
        settings=build_table(runs, format_settings),
        styles=map(_read_asset, STYLE_FILENAMES),
        scripts=[get_plotlyjs(), *map(_read_asset, SCRIPT_FILENAMES)],
    )
