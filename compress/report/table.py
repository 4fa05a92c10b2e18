"""One table, rendered for a terminal or as Markdown, CSV or LaTeX. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from compress.support.files import write_text

_NUMBER = re.compile(r"[+-]?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")
# Where the comma is the decimal mark, a spreadsheet also starts a cell at each semicolon.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')
_NUMBER_OR_DATE = re.compile(r"[\s.($]*\d[\d\s.,:/%)+-]*([eE][+-]?\d+)?")
_SHOWN_AS_TYPED = re.compile(r"(0|[1-9]\d{0,8})(\.\d{0,5}[1-9])?")
_LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: "{" + sign + "}" for sign in "[]*"},  # after a row's end they would be read as its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 1  # the rest hold numbers

    def text(self) -> str:
        return "\n".join([self._render(printable, "simple"), *map(printable, self.notes)])

    def markdown(self) -> str:
        return "\n\n".join([self._render(escape_markdown, "pipe"), *map(escape_markdown, self.notes)]) + "\n"

    def csv(self) -> str:
        """Without the notes. Figures lose their thousands separators, so that they are read as numbers."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_spreadsheet_text, self.headers))
        for row in self.rows:
            names, figures = row[: self.text_columns], row[self.text_columns :]
            writer.writerow([*map(_spreadsheet_text, names), *map(_spreadsheet_figure, figures)])
        return text.getvalue()

    def latex(self) -> str:
        """A `tabular` that needs no package, and a paragraph for each note."""
        columns = "".join("l" if index < self.text_columns else "r" for index in range(len(self.headers)))
        header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (self.headers, *self.rows))
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n\n".join(["\n".join(lines), *(escape_latex(note) for note in self.notes if note)]) + "\n"

    def _render(self, escape: Callable[[str], str], style: str) -> str:
        alignment = ["left" if index < self.text_columns else "right" for index in range(len(self.headers))]
        cells = [[escape(cell) for cell in row] for row in self.rows]
        headers = [escape(header) for header in self.headers]
        return tabulate(cells, headers, style, disable_numparse=True, colalign=alignment if cells else None)


def write_csv(path: Path, table: Table) -> None:
    write_text(path, "\ufeff" + table.csv())  # without the mark, Excel does not read it as UTF-8


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#@~$])", r"\\\1", printable(text))


def escape_latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def _spreadsheet_text(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula, or rewrite as a number or a date."""
    text = printable(text)
    if _NUMBER_OR_DATE.fullmatch(text) and not _SHOWN_AS_TYPED.fullmatch(text):
        return f"'{text}"
    return _FORMULA_START.sub("'", text)


def _spreadsheet_figure(cell: str) -> str:
    return cell.replace(",", "") if _NUMBER.fullmatch(cell) else _FORMULA_START.sub("'", printable(cell))
