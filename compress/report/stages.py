"""A run's tables: a row for each candidate of the search, and for each stage of the result."""

from collections.abc import Mapping
from statistics import median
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


def candidate_table(report: Mapping[str, Any]) -> Table:
    candidates, metrics = report["candidates"], list(report["stages"][0]["accuracy"])
    rows = [
        [
            f"{each['name']} {each['role'] or ''}".strip(),
            f"{each['params']:,}",
            *(f"{each[key]:.2f}" for key in ("predicted_ms", "latency_ms", "speedup")),
            f"{0 - each['estimated_loss']:+.1f}",
            *(_change(each, key) if each["role"] else "" for key in metrics),
        ]
        for each in candidates
    ]
    headers = ["Candidate", "Params", "Predicted ms", "Measured ms", "Speed-up", "Estimate"]
    errors = [abs(each["predicted_ms"] / each["latency_ms"] - 1) for each in candidates]
    notes = [
        "Estimate: the change in points, from agreement with the original on pictures that are not reported on.",
        "The winner and the fallback were fixed before the reported pictures were read; only they are scored on those, "
        "with 95 % intervals.",
        f"Predicted latency was off by a median of {points(median(errors))} %, and at most {points(max(errors))} %.",
    ]
    return Table([*headers, *(METRIC_NAMES[key] for key in metrics)], rows, notes)


def changes_table(report: Mapping[str, Any]) -> Table:
    rows = [[each["name"], each["parent"], each["note"]] for each in report["candidates"]]
    return Table(["Candidate", "From", "Changes"], rows, text_columns=3)


def _change(finalist: Mapping[str, Any], metric: str) -> str:
    interval = " ({:+.1f} to {:+.1f})".format(*finalist["interval"][metric]) if finalist["interval"] else ""
    return f"{0 - finalist['points_lost'][metric]:+.1f}{interval}"


def report_tables(report: Mapping[str, Any]) -> dict[str, Table]:
    tables = {"Stages": stage_table(report)}
    if report["candidates"]:
        tables |= {"Candidates": candidate_table(report), "How each was made": changes_table(report)}
    return tables


def report_text(report: Mapping[str, Any]) -> str:
    """The result comes last, where a terminal shows it."""
    return "\n\n".join(table.text() for table in reversed(report_tables(report).values()))


def report_markdown(report: Mapping[str, Any]) -> str:
    heading = f"# {escape_markdown(report['model'])}\n\n{escape_markdown(report['verdict'])}\n"
    return heading + "".join(f"\n## {title}\n\n{table.markdown()}" for title, table in report_tables(report).items())


def _interval_note(report: Mapping[str, Any]) -> list[str]:
    intervals = (report["interval"] or {}).items()
    ranges = ", ".join(f"{METRIC_NAMES[key]} {low:+.1f} to {high:+.1f}" for key, (low, high) in intervals)
    return [f"The change in points, at 95 % by a paired bootstrap: {ranges}."] if ranges else []


def _notes(report: Mapping[str, Any]) -> list[str]:
    data = report["data"]
    against = "against labels" if data["measured_against"] == "labels" else "as agreement with the original"
    which = f"pictures set aside with seed {report['seed']}" if data["set_aside"] else "pictures"
    notes = [
        f"Accuracy {against} on {data['reported_on']} {which}; learnt from {data['learnt_from']} others.",
        *_interval_note(report),
        "Every row but onnx is timed in NCNN. Speed-ups count the network and decoding.",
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
