"""One table, rendered for a terminal or as Markdown. Users' names stay text in both."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tabulate import tabulate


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

    def _render(self, escape: Callable[[str], str], style: str) -> str:
        alignment = ["left" if index < self.text_columns else "right" for index in range(len(self.headers))]
        cells = [[escape(cell) for cell in row] for row in self.rows]
        headers = [escape(header) for header in self.headers]
        return tabulate(cells, headers, style, disable_numparse=True, colalign=alignment if cells else None)


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#@~$])", r"\\\1", printable(text))
