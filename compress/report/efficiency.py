"""The efficiency table: a row of figures for each model or stage."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from compress.devices.measurement import Measurement
from compress.model.counting import Counts
from compress.report.table import Table

Row = dict[str, Any]
_SLOWEST_LAYERS_SHOWN = 15

# key: (header, format). A column appears when some row has its key.
COLUMNS = {
    "params": ("Params", ",d"),
    "size_mb": ("Size MB", ".2f"),
    "gflops": ("GFLOPs", ".3f"),
    "latency_ms": ("Latency ms", ".2f"),
    "p90_ms": ("p90 ms", ".2f"),
    "spread_percent": ("Spread %", ".0f"),
    "end_to_end_ms": ("End to end ms", ".2f"),
    "speedup": ("Speed-up", ".2f"),
    "load_ms": ("Load ms", ".0f"),
    "cpu_percent": ("CPU %", ".0f"),
    "cpu_ms": ("CPU ms", ".2f"),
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
        "spread_percent": measurement.spread_percent,
        "steady": measurement.steady,
        "end_to_end_ms": measurement.end_to_end_ms,
        "cpu_ms": measurement.cpu_ms,
        **asdict(measurement),
    }


def figure_cells(rows: Sequence[Row], keys: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Headers, and each row's cells, for those of `keys` that some row has."""
    present = [key for key in keys if any(row.get(key) is not None for row in rows)]
    cells = [["" if row.get(key) is None else format(row[key], COLUMNS[key][1]) for key in present] for row in rows]
    return [COLUMNS[key][0] for key in present], cells


def efficiency_table(rows: Sequence[Row], *environments: Mapping[str, Any]) -> Table:
    labels = ["model", "device", "runtime"] if len(environments) > 1 else ["model", "runtime"]
    headers, cells = figure_cells(rows, list(COLUMNS))
    body = [[*(row[label] for label in labels), *figures] for row, figures in zip(rows, cells, strict=True)]
    notes = [describe_environment(environment) for environment in environments]
    notes += [
        f"Inconclusive: the latency of {row['model']} on {row['device']} did not hold steady. "
        "Close other programs, let the device cool, or raise --seconds."
        for row in rows
        if not row["steady"]
    ]
    return Table([*map(str.capitalize, labels), *headers], body, notes, text_columns=len(labels))


def layer_table(row: Row) -> Table:
    """The slowest layers of a profiled model, and the share of each type."""
    total = sum(layer["ms"] for layer in row["layers"])
    by_type: Counter[str] = Counter()
    for layer in row["layers"]:
        by_type[layer["type"]] += layer["ms"]
    slowest = sorted(row["layers"], key=lambda layer: -layer["ms"])[:_SLOWEST_LAYERS_SHOWN]
    body = [[layer["name"], layer["type"], f"{layer['ms']:.3f}", points(layer["ms"] / total)] for layer in slowest]
    shares = ", ".join(f"{kind} {points(ms / total)} %" for kind, ms in by_type.most_common())
    notes = [f"The slowest {len(slowest)} of {len(row['layers'])} layers; --json lists all.", f"By type: {shares}."]
    return Table([f"Layer of {row['model']} on {row['device']}", "Type", "ms", "%"], body, notes, text_columns=2)


def describe_environment(environment: Mapping[str, Any]) -> str:
    threads = f"{environment['threads']} thread{'s' * (environment['threads'] != 1)}"
    if "name" not in environment:
        return f"Measured on {environment['cpu']}, {threads}. CPU % counts 100 a core."
    phone = f"{environment['name']} ({environment['device']}, {environment['cpu']}, {environment['system']})"
    work = f"{threads}, {environment['arithmetic'].upper()} arithmetic"
    if environment["emulated"]:
        return f"Run on an emulated device, {phone}, {work}. Its times, CPU and RAM are not a phone's."
    cores = ",".join(map(str, environment["pinned_cores"]))
    states = [f"{when}: {_describe_state(environment[when])}. " for when in ("before", "after") if when in environment]
    heat = "".join(state[0].upper() + state[1:] for state in states)
    return f"Measured on {phone}, {work}, cores {cores}. {heat}CPU % counts 100 a core."


def _describe_state(state: Mapping[str, Any]) -> str:
    parts = [f"thermal status {state['thermal'] or 'not reported'}"]
    if state["battery_percent"] is not None and state["battery_celsius"] is not None:
        parts.append(f"battery {state['battery_percent']} % at {state['battery_celsius']:.1f} C")
    return ", ".join(parts)


def points(fraction: float) -> str:
    return f"{100 * fraction:.1f}"
