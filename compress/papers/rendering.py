"""Several titled tables as one document."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from compress.report.table import Table, escape_latex, escape_markdown
from compress.support.files import write_text


def _csv(title: str, table: Table) -> str:
    """The title and the notes, which say why cells are empty, each take a row of their own."""
    return Table([title], []).csv() + table.csv() + "".join(Table([note], []).csv() for note in table.notes)


_STYLES: dict[str, Callable[[str, Table], str]] = {
    "text": lambda title, table: f"{title}\n\n{table.text()}\n",
    "markdown": lambda title, table: f"### {escape_markdown(title)}\n\n{table.markdown()}",
    "csv": _csv,
    "latex": lambda title, table: f"\\subsection*{{{escape_latex(title)}}}\n\n{table.latex()}",
}
_SUFFIXES = {"text": "txt", "markdown": "md", "csv": "csv", "latex": "tex"}


def tables_of(result: Mapping[str, Any]) -> dict[str, Table]:
    return {title: Table(**table) for title, table in result["tables"].items()}


def render(result: Mapping[str, Any], style: str) -> str:
    return "\n".join(_STYLES[style](title, table) for title, table in tables_of(result).items()).rstrip("\n")


def write_documents(result: Mapping[str, Any], folder: Path) -> None:
    for style, suffix in _SUFFIXES.items():
        mark = "\ufeff" if style == "csv" else ""  # without it, Excel does not read UTF-8
        write_text(folder / f"tables.{suffix}", f"{mark}{render(result, style)}\n")
