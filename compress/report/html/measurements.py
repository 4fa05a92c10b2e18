"""The pages of `bench` and `check`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from compress.report import charts
from compress.report.efficiency import efficiency_table, layer_table
from compress.report.gate import gate_table
from compress.report.html.rendering import render
from compress.report.table import printable

_STATUS_MARKS = {"ok": "good", "inconclusive": "unsure"}


def bench_page(result: Mapping[str, Any]) -> str:
    """From what `compress.bench` returns."""
    rows, several_devices = result["rows"], len(result["environments"]) > 1
    names = [printable(row["model"]) + f"\n{row['device']}" * several_devices for row in rows]
    drawings: dict[str, charts.Drawing] = {
        "Latency": partial(charts.latency_spread, names, [row["samples_ms"] for row in rows]),
        "Size": partial(charts.named_bars, names, [row["size_mb"] for row in rows], "MB"),
    }
    profiles = {
        f"Slowest layers, row {number}": layer_table(row) for number, row in enumerate(rows, 1) if "layers" in row
    }
    return render(
        "bench.html",
        title="Benchmark",
        efficiency=efficiency_table(rows, *result["environments"]),
        unsteady=["" if row["steady"] else "unsure" for row in rows],
        drawn={title: charts.render(drawing) for title, drawing in drawings.items()},
        tables=profiles,
    )


def check_page(result: Mapping[str, Any]) -> str:
    """From what `compress.check` returns."""
    marks = ["bad" if finding["failed"] else _STATUS_MARKS.get(finding["status"], "") for finding in result["findings"]]
    tables = {"Findings": gate_table(result)}
    return render("check.html", title=result["model"], result=result, tables=tables, marks={"Findings": marks})
