"""Reports as single HTML files, which hold no script and load nothing."""

from collections.abc import Mapping
from pathlib import Path

from compress.report.html.measurements import bench_page, check_page
from compress.report.html.rendering import render
from compress.report.html.run import run_page
from compress.report.table import Table
from compress.support.files import write_text

__all__ = ["bench_page", "check_page", "run_page", "write_tables_page"]


def write_tables_page(path: str | Path, title: str, tables: Mapping[str, Table]) -> None:
    """A page of tables, each under its key as a heading."""
    write_text(Path(path), render("page.html", title=title, tables=tables))
