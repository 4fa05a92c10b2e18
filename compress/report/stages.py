"""A run's table: a row for each stage."""

from collections.abc import Mapping
from typing import Any

from compress.report.efficiency import METRIC_NAMES, describe_environment, figure_cells, points
from compress.report.table import Table, escape_markdown

_COLUMNS = ("params", "size_mb", "gflops", "latency_ms", "speedup", "cpu_percent", "ram_mb")
_PHONE_COLUMNS = ("latency_ms", "speedup", "cpu_percent", "ram_mb")


def stage_table(report: Mapping[str, Any]) -> Table:
    stages = report["stages"]
    headers, cells = figure_cells(stages, _COLUMNS)
    phone_headers, phone_cells = figure_cells([stage.get("phone", {}) for stage in stages], _PHONE_COLUMNS)
    phone = "Emulated" if report.get("phone", {}).get("emulated") else "Phone"
    metrics = list(stages[0]["accuracy"])
    rows = [
        [
            stage["stage"],
            stage["note"].partition(";")[0],
            *figures,
            *(points(stage["accuracy"][key]) if "accuracy" in stage else "" for key in metrics),
            *on_phone,
        ]
        for stage, figures, on_phone in zip(stages, cells, phone_cells, strict=True)
    ]
    headers += [METRIC_NAMES[key] for key in metrics] + [f"{phone} {header}" for header in phone_headers]
    return Table(["Stage", "", *headers], rows, _notes(report), text_columns=2)


def stage_markdown(report: Mapping[str, Any]) -> str:
    heading = f"# {escape_markdown(report['model'])}\n\n{escape_markdown(report['verdict'])}\n\n"
    return heading + stage_table(report).markdown()


def _notes(report: Mapping[str, Any]) -> list[str]:
    data = report["data"]
    against = "against labels" if data["measured_against"] == "labels" else "as agreement with the original"
    which = f"pictures set aside with seed {report['seed']}" if data["set_aside"] else "pictures"
    notes = [
        f"Accuracy {against} on {data['reported_on']} {which}; learnt from {data['learnt_from']} others.",
        "Every row but onnx is timed as NCNN FP16. Speed-ups count the network and decoding.",
        *(describe_environment(report[key]) for key in ("environment", "phone") if key in report),
    ]
    remarks = (stage["note"].partition("; ")[2] for stage in report["stages"])
    notes += [f"{remark[0].upper()}{remark[1:]}." for remark in dict.fromkeys(remarks) if remark]
    if any("accuracy" not in stage for stage in report["stages"]):
        notes.append("Empty cells: measuring every stage would have taken too much of the budget.")
    if report["seconds"] > report["budget_seconds"]:
        notes.append(
            f"The run took {report['seconds']:.0f} s: the budget was too short for its steps and measurements."
        )
    notes += [f"Skipped {count} ({reason})." for reason, count in data["skipped"].items()]
    return notes
