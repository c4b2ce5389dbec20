"""Reads a CSV schedule of steps and named weights, in any common spreadsheet dialect or locale."""

import csv
import functools
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.preferences.weights import parse_weights

MAX_BYTES = 32 * 2**20
MAX_TITLE_LINES = 50
MAX_STEP = 2**53
_CHUNK_CELLS = 2**14
"""Cells are parsed this many at a time, so that a long file is never stored as Python objects."""

_NUMERIC = re.compile(r"[-+'.,]*\d[-+\d.,eE%\s]*")
# In 1,234 and 1.234 the separator is a decimal mark or a thousands separator, by locale.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’_])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_UNAMBIGUOUS = re.compile(r"\d+(?:[.,](?:\d{1,2}|\d{4,}))?|0[.,]\d+", re.ASCII)
_DECIMAL = re.compile(r"\s*(\d*([.,])\d+)\s*%?\s*")

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


def read_weights_csv(path: Path, objectives: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns increasing steps from 0, and the normalized weights that apply from each."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise SteelyardError(f"The limit is {MAX_BYTES >> 20} MB. Use a function of the step.")
        return _parse_table(content, objectives)
    except OSError as error:
        reason = f"{error.strerror}. Check the path."
    except UnicodeDecodeError, csv.Error:
        reason = "It is not a CSV file in UTF-8. Save it as 'CSV UTF-8'."
    except SteelyardError as error:
        reason = str(error)
    raise SteelyardError(f"Cannot read weights from {path}. {reason}")


def _read_rows(content: bytes) -> Iterator[Row]:
    """The header and the non-empty rows after it. The delimiter is the one that isolates 'step'.

    `csv.Sniffer` cannot replace this: it fails on title lines, a `sep=;` line and ragged rows,
    and decimal commas can make it choose "," over ";".
    """
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
    for line_index, line in enumerate(itertools.islice(lines, MAX_TITLE_LINES)):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if "step" in map(_normalize_title, cells) and sum(map(bool, cells)) > 1:
                remaining = itertools.chain([line], lines)
                reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True)
                return (
                    (line_index + reader.line_num, row) for row in reader if "".join(row).strip()
                )
    raise SteelyardError(
        "It has no header with a 'step' column. Begin with a line such as step,cost,wear."
    )


def _parse_table(content: bytes, objectives: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    rows = _read_rows(content)
    header = [title.strip() for title in next(rows)[1]]
    while not header[-1]:
        header.pop()
    # The second pass over the file is needed only if some cell is ambiguous.
    get_decimal_mark = functools.cache(lambda: _detect_decimal_mark(content))
    chunks = [
        _parse_chunk(chunk, header, objectives, get_decimal_mark)
        for chunk in itertools.batched(rows, max(1, _CHUNK_CELLS // len(header)), strict=False)
    ]
    if not any(0 in steps for _, steps, _ in chunks):
        raise SteelyardError("It has no initial weights. Add a row for step 0.")
    lines, steps, weights = map(np.concatenate, zip(*chunks, strict=True))
    del chunks
    order = np.argsort(steps, kind="stable")
    if (repeated := order[1:][np.diff(steps[order]) == 0]).size:
        index = repeated.min()
        raise SteelyardError(
            f"Line {lines[index]}: Step {steps[index]} is duplicated. Remove one of its rows."
        )
    return steps[order], weights[order]


def _parse_chunk(
    rows: Sequence[Row],
    header: list[str],
    objectives: tuple[str, ...],
    get_decimal_mark: Callable[[], str | None],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The line numbers, steps and normalized weights of `rows`."""
    width = len(header)
    padded = (cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in rows)
    columns = list(zip(*padded, strict=True))
    step_column = [_normalize_title(title) for title in header].index("step")
    weight_columns = _find_weight_columns(header, columns, step_column, objectives)
    untitled = [cells for title, cells in zip(header, columns, strict=True) if not title]
    untitled.append(tuple("".join(cells[width:]) for _, cells in rows))

    steps = _parse_column(columns[step_column], get_decimal_mark)
    weights = np.zeros((len(rows), len(objectives)))
    for name, column in weight_columns.items():
        weights[:, objectives.index(name)] = _parse_column(columns[column], get_decimal_mark)
    largest = weights.max(axis=1)
    has_untitled = np.array([bool("".join(row).strip()) for row in zip(*untitled, strict=True)])
    is_step_valid = (steps >= 0) & (steps <= MAX_STEP) & (steps == np.floor(steps))
    are_weights_valid = (weights >= 0).all(axis=1) & (largest > 0) & (largest < math.inf)

    # The first invalid row is parsed again cell by cell, to raise the specific error.
    for index in np.flatnonzero(has_untitled | ~is_step_valid | ~are_weights_valid).tolist():
        cells = [column[index].strip() for column in columns]
        try:
            if has_untitled[index]:
                raise SteelyardError(
                    "There is a value in a column with no header. If a comma inside a number "
                    "caused it, write that number like 0.5 or 1000."
                )
            _parse_number(cells[step_column], "step", get_decimal_mark)
            if not is_step_valid[index]:
                raise SteelyardError(
                    f"The step {cells[step_column]!r} must be a non-negative integer."
                )
            named = {
                name: _parse_number(cells[column], name, get_decimal_mark)
                for name, column in weight_columns.items()
            }
            parse_weights(named, objectives)
        except SteelyardError as error:
            raise SteelyardError(f"Line {rows[index][0]}: {error}") from None

    weights /= largest[:, None]  # So that the sum cannot overflow.
    weights /= weights.sum(axis=1, keepdims=True)
    return np.array([line for line, _ in rows]), steps.astype(np.int64), weights.astype(np.float32)


def _parse_column(cells: Sequence[str], get_decimal_mark: Callable[[], str | None]) -> np.ndarray:
    """NaN for a cell that is not a number. Each distinct cell is parsed once."""
    numbers = {}
    for cell in set(cells):
        try:
            numbers[cell] = _parse_number(cell.strip(), "", get_decimal_mark)
        except SteelyardError:
            numbers[cell] = math.nan
    return np.fromiter(map(numbers.__getitem__, cells), float, len(cells))


def _find_weight_columns(
    header: list[str],
    cells_by_column: Sequence[Sequence[str]],
    step_column: int,
    objectives: tuple[str, ...],
) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, title in enumerate(header):
        if column == step_column or not title:
            continue
        matches = [name for name in objectives if _normalize_title(name) == _normalize_title(title)]
        if title not in objectives and len(matches) != 1:
            # A text column is ignored, but a numeric one is probably a misspelled objective.
            cells = map(str.strip, set(cells_by_column[column]))
            if not any(map(_NUMERIC.fullmatch, cells)):
                continue
            raise SteelyardError(
                f"{make_unknown_name_error('column', title, objectives)} "
                f"The columns may be 'step' and the objectives {list(objectives)}."
            )
        name = title if title in objectives else matches[0]
        if name in columns:
            raise SteelyardError(f"There are two columns for {name!r}. Remove one of them.")
        columns[name] = column
    return columns


def _normalize_title(title: str) -> str:
    """Folds case and whitespace, and strips the apostrophe that marks a spreadsheet text cell."""
    title = unicodedata.normalize("NFKC", title).casefold().strip().removeprefix("'")
    return re.sub(r"[\s_]+", " ", title)


def _detect_decimal_mark(content: bytes) -> str | None:
    """The decimal mark of the unambiguous cells, or None unless they use exactly one."""
    marks = {
        match[2]
        for _, cells in itertools.islice(_read_rows(content), 1, None)
        for cell in cells
        if (match := _DECIMAL.fullmatch(cell)) and not _AMBIGUOUS.fullmatch(match[1])
    }
    return marks.pop() if len(marks) == 1 else None


def _parse_number(cell: str, column: str, get_decimal_mark: Callable[[], str | None]) -> float:
    if _UNAMBIGUOUS.fullmatch(cell):
        return float(cell.replace(",", "."))
    text = unicodedata.normalize("NFKC", cell).removeprefix("'").removesuffix("%").strip()
    is_ambiguous = bool(_AMBIGUOUS.fullmatch(text))
    decimal_mark = get_decimal_mark() if is_ambiguous else None
    if is_ambiguous and decimal_mark is None:
        whole, fraction = re.split("[.,]", text)
        raise SteelyardError(
            f"In the column {column!r}, {cell!r} could have a decimal mark or a thousands "
            f"separator. Write {whole}.{fraction}0 or {whole}{fraction}."
        )
    if (grouped := _GROUPED.fullmatch(text)) and not (is_ambiguous and grouped[1] == decimal_mark):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        raise SteelyardError(
            f"The column {column!r} contains {cell!r:.50}. Write a number there, such as 0."
        ) from None
