"""A run's result in a sentence or two, with what to try after a miss."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compress.pipeline.outputs import REJECTED_FOLDER
from compress.report.efficiency import METRIC_NAMES


def describe_result(report: Mapping[str, Any], obstacle: str | None) -> str:
    output = report["output"]
    if obstacle:
        return f"{obstacle}. {output} holds the lossless export. Ask for a lower speedup in the recipe."
    original, final = report["stages"][0], report["stages"][-1]
    changes = ", ".join(f"{METRIC_NAMES[key]} {0 - lost:+.2f}" for key, lost in report["points_lost"].items())
    agreement = report["data"]["measured_against"] == "original"
    result = (
        f"{final['speedup']:.2f}x the speed, {original['size_mb'] / final['size_mb']:.1f}x smaller; "
        f"{changes} points{' of agreement with the original' if agreement else ''}"
    )
    if report["accepted"]:
        return f"{result}, within --max-drop {report['max_drop']:g}. The model is in {output}."
    labels = "labelled data (agreement is far stricter than accuracy), " if agreement else ""
    return (
        f"{result}, beyond --max-drop {report['max_drop']:g}. {output} holds the lossless export, and "
        f"{Path(output) / REJECTED_FOLDER} the compressed model. Try {labels}--recipe gentle, a longer --budget, "
        "more pictures with --images, or the same command with a larger --max-drop, which reuses this work."
    )
