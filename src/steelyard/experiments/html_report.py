"""An experiment's report: one self-contained HTML file of paragraphs, tables and figures."""

import base64
import html
from collections.abc import Sequence
from pathlib import Path
from string import Template

from matplotlib.figure import Figure

from steelyard.experiments.figures import encode_png
from steelyard.formatting import Table, format_html_table
from steelyard.storage.atomic import write_atomically

_TEMPLATE = Template("""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>$title</title><link rel="icon" href="data:,">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, p { overflow-wrap: anywhere } p { white-space: pre-wrap }
div { overflow-x: auto } img { max-width: 100%; min-width: 44rem; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: left }
td + td { white-space: nowrap }
</style>
<h1>$title</h1>
$body
</html>
""")


def write_html_report(path: Path, title: str, sections: Sequence[str | Table | Figure]) -> None:
    body = "\n".join(map(_render_section, sections))
    page = _TEMPLATE.substitute(title=html.escape(title), body=body)
    write_atomically(path, page.encode(errors="replace"))


def _render_section(section: str | Table | Figure) -> str:
    if isinstance(section, str):
        return f"<p>{html.escape(section)}</p>"
    if isinstance(section, Table):
        return f"<h2>{html.escape(section.title)}</h2>{format_html_table([], section.rows)}"
    data = base64.b64encode(encode_png(section)).decode()
    description = html.escape(section.get_suptitle())
    return f'<div><img alt="{description}" src="data:image/png;base64,{data}"></div>'
