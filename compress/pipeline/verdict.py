"""A run's result in a sentence or two, with what to try after a miss."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compress.model.spec import format_size
from compress.pipeline.outputs import REJECTED_FOLDER
from compress.report.efficiency import METRIC_NAMES

Report = Mapping[str, Any]


def describe_result(report: Report, obstacle: str | None) -> str:
    output, missed, rejected = report["output"], report["missed"], Path(report["output"]) / REJECTED_FOLDER
    if obstacle:
        advice = "" if report["recipe"] else f" {_advice(report)}"
        return f"{obstacle}. {output} holds the lossless export.{advice}"
    result = _figures(report)
    kept = f"{output} holds the lossless export, and {rejected} the compressed model."
    if "speedup" in missed:
        goal = f"short of --speedup {report['target_speedup']:g}" if report["target_speedup"] else "which is no faster"
        return f"{result}, {goal}. {kept} Try a lower --speedup, or --allow-resize."
    if "max_drop" in missed:
        return f"{result}, beyond --max-drop {report['max_drop']:g}. {kept} {_advice(report)}"
    within = "" if report["max_drop"] is None else f", within --max-drop {report['max_drop']:g}"
    remarks = [f"{result}{within}.", f"The model is in {output}."]
    if report["delivered"] == "fallback":
        remarks.append(f"It is the fallback: the faster winner missed the bound, and is in {rejected}.")
    if "precision" in missed:
        remarks.append(f"It is not in INT8 ({report['stages'][-1]['note'].partition(': ')[2]}).")
    return " ".join(remarks)


def _figures(report: Report) -> str:
    original, final = report["stages"][0], report["stages"][-1]
    changes = ", ".join(f"{METRIC_NAMES[key]} {0 - lost:+.2f}" for key, lost in report["points_lost"].items())
    where = "" if "phone" not in report else " under emulation" if report["phone"]["emulated"] else " on the phone"
    resized = ""
    if row := next((stage for stage in report["stages"] if stage["stage"] == "resized"), None):
        resized = f" ({row.get('phone', row)['speedup']:.2f}x of it from the input of {format_size(report['input'])})"
    return (
        f"{report['speedup']:.2f}x the speed{where}{resized}, {original['size_mb'] / final['size_mb']:.1f}x smaller; "
        f"{changes} points{' of agreement with the original' * _is_agreement(report)}"
    )


def _advice(report: Report) -> str:
    labels = "labelled data (agreement is far stricter than accuracy), " * _is_agreement(report)
    search = "the search instead of a recipe, " * bool(report["recipe"])
    return f"Try {labels}{search}a longer --budget, more pictures with --images, or a larger --max-drop."


def _is_agreement(report: Report) -> bool:
    return report["data"]["measured_against"] == "original"
