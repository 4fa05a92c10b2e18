"""The files that `bench`, `check` and `eval` write beside what they print."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.gate.outputs import check_report_paths
from compress.report.efficiency import efficiency_table
from compress.report.table import write_csv
from compress.support.files import write_text

Destination = str | Path | None


def check_destinations(
    inputs: Iterable[Path], *others: Destination, html: Destination = None, csv: Destination = None
) -> None:
    """Before any work is done. `--html` without its file name would otherwise write over the model after it."""
    check_report_paths([Path(to) for to in (*others, html, csv) if to], inputs)
    for to, suffixes in ((html, (".html", ".htm")), (csv, (".csv",))):
        if to and Path(to).suffix.lower() not in suffixes and Path(to).exists():
            raise InputError(f"{to}: exists and is not named {suffixes[0]}; give the report another name")


def write_bench_reports(result: Mapping[str, Any], *, html: Destination = None, csv: Destination = None) -> None:
    """What `compress.bench` returned, as a page, as a table for a spreadsheet, or both."""
    check_destinations((), html=html, csv=csv)
    if csv:
        write_csv(Path(csv).resolve(), efficiency_table(result["rows"], *result["environments"]))
    if html:
        from compress.report.html import bench_page

        write_text(Path(html).resolve(), bench_page(result))
