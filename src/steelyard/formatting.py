"""Formatting of numbers, user-supplied names and tables."""

import html
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

MAX_LINE_WIDTH = 100


class Table(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]
    """The first row is the header."""

    def to_markdown(self) -> str:
        title = escape_control_characters(self.title)
        return f"{title}\n\n{format_text_table(self.rows, markdown=True)}"


def escape_control_characters(text: str) -> str:
    """Backslash-escapes non-printable characters, so that a terminal does not interpret them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def describe_discount(gamma: float) -> str:
    return f"Returns are discounted by γ = {gamma:g}" + (" (plain sums)" if gamma == 1 else "")


def describe_totals(horizon: int | None) -> str:
    """`horizon` is the number of steps after which endless episodes were stopped."""
    if horizon is None:
        return "Totals are undiscounted sums over whole episodes"
    return f"Totals are undiscounted sums, over {horizon:,} steps where an episode never ends"


def format_quantity(value: float, unit: str = "", digits: int = 4) -> str:
    """At least `digits` significant digits, with no exponent for large values below 1e9."""
    text = f"{value + 0.0:.{digits}g}"
    if "e+" in text and abs(value) < 1e9:
        text = f"{value:.0f}"
    return f"{text} {unit}" if unit else text


def format_estimate(mean: float, half_width: float) -> str:
    """Omits `half_width` if it is NaN, or negligible at the precision of `mean`."""
    if half_width > 1e-5 * abs(mean):
        return f"{format_quantity(mean)} ± {format_quantity(half_width, digits=2)}"
    return format_quantity(mean)


def format_weights(weights: Iterable[float]) -> str:
    """A list literal. Uses significant digits, since a weight of 1e-7 matters if units differ."""
    return "[" + ", ".join(f"{weight:.6g}" for weight in weights) + "]"


def format_text_table(rows: Sequence[Sequence[str]], *, markdown: bool = False) -> str:
    """Left-aligned columns: indented, or with `markdown` a pipe table with header `rows[0]`."""
    cells = [[escape_control_characters(cell) for cell in row] for row in rows]
    if markdown:
        cells = [[cell.replace("|", "\\|") for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if markdown:
        cells.insert(1, ["-" * width for width in widths])
    prefix, separator, suffix = ("| ", " | ", " |") if markdown else ("  ", "  ", "")
    lines = (separator.join(map(str.ljust, row, widths, strict=True)) for row in cells)
    return "\n".join(f"{prefix}{line}{suffix}".rstrip() for line in lines)


def format_wrapped_table(rows: Sequence[Sequence[str]], key_count: int = 1) -> str:
    """A text table, in blocks that fit `MAX_LINE_WIDTH` and repeat `key_count` key columns."""

    def format_block(columns: list[int]) -> str:
        cells = [[row[column] for column in columns] for row in rows]
        return format_text_table([row for row in cells if any(row[key_count:])])

    blocks = [list(range(key_count + 1))]
    for column in range(key_count + 1, len(rows[0])):
        if max(map(len, format_block([*blocks[-1], column]).splitlines())) > MAX_LINE_WIDTH:
            blocks.append(list(range(key_count)))
        blocks[-1].append(column)
    return "\n\n".join(map(format_block, blocks))


def format_html_table(
    lines: Sequence[str], rows: Sequence[Sequence[str]], footer_lines: Sequence[str] = ()
) -> str:
    """A table with header `rows[0]`, between paragraphs of `lines` and of `footer_lines`."""

    def format_elements(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    body = "".join(f"<tr>{format_elements('td', row)}</tr>" for row in rows[1:])
    # The classes stop a notebook's MathJax from typesetting a name that contains dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{format_elements("p", lines)}'
        f"<table><tr>{format_elements('th', rows[0])}</tr>{body}</table>"
        f"{format_elements('p', footer_lines)}</div>"
    )


def to_nullable_list(values: np.ndarray) -> list[Any]:
    """Nested lists with None for NaN and infinity, which JSON cannot represent."""
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()
