"""The efficiency table: a row of figures for each model or stage."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from compress.devices.measurement import Measurement
from compress.model.counting import Counts
from compress.report.table import Table

Row = dict[str, Any]

# key: (header, format). A column appears when some row has its key.
COLUMNS = {
    "params": ("Params", ",d"),
    "size_mb": ("Size MB", ".2f"),
    "gflops": ("GFLOPs", ".3f"),
    "latency_ms": ("Latency ms", ".2f"),
    "p90_ms": ("p90 ms", ".2f"),
    "end_to_end_ms": ("End to end ms", ".2f"),
    "speedup": ("Speed-up", ".2f"),
    "cpu_percent": ("CPU %", ".0f"),
    "ram_mb": ("RAM MB", ".0f"),
}
METRIC_NAMES = {
    "map50": "mAP50",
    "map50_95": "mAP50-95",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "top1": "Top-1",
    "top5": "Top-5",
    "top1_among_data_classes": "Top-1 among the data's classes",
    "output_agreement": "Output agreement",
}


def efficiency_row(counts: Counts, measurement: Measurement) -> Row:
    return {
        **asdict(counts),
        "latency_ms": measurement.latency_ms,
        "p90_ms": float(np.percentile(measurement.samples_ms, 90)),
        "end_to_end_ms": measurement.end_to_end_ms,
        **asdict(measurement),
    }


def figure_cells(rows: Sequence[Row], keys: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Headers, and each row's cells, for those of `keys` that some row has."""
    present = [key for key in keys if any(row.get(key) is not None for row in rows)]
    cells = [["" if row.get(key) is None else format(row[key], COLUMNS[key][1]) for key in present] for row in rows]
    return [COLUMNS[key][0] for key in present], cells


def efficiency_table(rows: Sequence[Row], environment: Mapping[str, Any]) -> Table:
    headers, cells = figure_cells(rows, list(COLUMNS))
    body = [[row["model"], row["runtime"], *figures] for row, figures in zip(rows, cells, strict=True)]
    return Table(["Model", "Runtime", *headers], body, [describe_environment(environment)], text_columns=2)


def describe_environment(environment: Mapping[str, Any]) -> str:
    threads = environment["threads"]
    return f"Measured on {environment['cpu']}, {threads} thread{'s' * (threads != 1)}. CPU % counts 100 a core."


def points(fraction: float) -> str:
    return f"{100 * fraction:.1f}"
