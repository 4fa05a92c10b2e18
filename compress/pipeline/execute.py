"""One run: export the original, compress it, export and measure the result, and hand over what meets the bound."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from compress.devices.local import LocalDevice
from compress.errors import TargetMissed
from compress.exporting.folder import publish, write_export
from compress.exporting.ncnn_file import write_ncnn
from compress.exporting.onnx_file import write_onnx
from compress.formats.exported import MANIFEST_FILE, ONNX_FILE, PARAM_FILE, ExportedModel
from compress.formats.manifest import read_manifest
from compress.model.counting import count_model
from compress.pipeline.budget import Budget
from compress.pipeline.job import Job
from compress.pipeline.judge import Judge
from compress.pipeline.outputs import REJECTED_FOLDER, REPORT_JSON, REPORT_MARKDOWN, clear_run_results
from compress.pipeline.stages import run_stages
from compress.pipeline.verdict import describe_result
from compress.report.efficiency import efficiency_row
from compress.report.stages import stage_markdown
from compress.runtimes import runtime_name
from compress.runtimes.counting import count
from compress.support.files import write_text
from compress.support.progress import say

_TIMING_SECONDS = 0.6
_TIMING_OVERHEAD = 0.8  # of starting a model's process and timing its decoding
_PHONE_SECONDS = 3.0
_MOST_SPENT_ON_ROWS = 0.3
_SAMPLE_PICTURES = 8


@dataclass
class _Row:
    facts: dict[str, Any]
    file: ExportedModel | None = None
    phone: bool = field(default=False, kw_only=True)


def execute(job: Job, budget: Budget, scratch: Path) -> dict[str, Any]:
    pictures = job.split.learn[:: max(1, len(job.split.learn) // _SAMPLE_PICTURES)][:_SAMPLE_PICTURES]
    started = time.monotonic()
    judge = Judge(job.original, job.dataset, job.split.report, job.class_ids, job.threads)
    scored = time.monotonic()
    lossless = write_export(job.original, _new_folder(scratch, "original"), pictures)
    score_seconds, export_seconds = scored - started, time.monotonic() - scored
    rows = [
        _Row({"stage": "original", "note": "unchanged", "accuracy": judge.original_scores}, lossless.ncnn, phone=True)
    ]

    timing_seconds = _TIMING_SECONDS + _TIMING_OVERHEAD
    reserve = export_seconds + 2 * score_seconds + 3 * timing_seconds + (4 * _PHONE_SECONDS if job.phone else 0)
    row_seconds = len(job.steps) * (export_seconds / 2 + 0.7 * score_seconds + timing_seconds)
    measure_stages = row_seconds < _MOST_SPENT_ON_ROWS * budget.seconds
    stages, obstacle = [], None
    try:
        for stage in run_stages(job, budget, reserve + row_seconds * measure_stages):
            stages.append(stage)
    except TargetMissed as miss:
        obstacle = str(miss)

    say("Exporting and measuring")
    for number, stage in enumerate(stages):
        row = _Row(
            {"stage": stage.name, "note": stage.note, "seconds": stage.seconds, **asdict(count_model(stage.model))}
        )
        if measure_stages:
            folder = _new_folder(scratch, f"stage{number}")
            row.file = write_ncnn(write_onnx(stage.model, folder / ONNX_FILE), folder / PARAM_FILE)
            row.facts["accuracy"] = judge.score(row.file)
        rows.append(row)
    candidate = None
    if obstacle is None:
        candidate = write_export(stages[-1].model, _new_folder(scratch, "candidate"), pictures)
        precision = read_manifest(scratch / "candidate" / MANIFEST_FILE).precision.upper()
        for name, note, file in (("onnx", "simplified", candidate.onnx), ("ncnn", precision, candidate.ncnn)):
            rows.append(_Row({"stage": name, "note": note, "accuracy": judge.score(file)}, file, phone=name == "ncnn"))

    report: dict[str, Any] = {
        "format": "compress-report",
        "version": 1,
        "model": job.name,
        "input": list(job.original.spec.input_size),
        "recipe": {"name": job.recipe, "steps": [{step.name: step.action.model_dump()} for step in job.steps]},
        "seed": job.seed,
        "data": {
            "source": str(job.dataset.source),
            "learnt_from": len(job.split.learn),
            "reported_on": job.dataset.skipped.count_kept(job.split.report),
            "set_aside": job.split.set_aside,
            "measured_against": "labels" if judge.uses_labels else "original",
            "skipped": job.dataset.skipped.counts(),
        },
        **_measure(job, rows, pictures),
        "stages": [row.facts for row in rows],
        "output": str(job.output),
        "max_drop": job.max_drop,
        "points_lost": judge.points_lost(rows[-1].facts["accuracy"]) if candidate else None,
        "budget_seconds": budget.seconds,
        "seconds": budget.elapsed,
    }
    report["accepted"] = bool(candidate) and max(report["points_lost"].values()) <= job.max_drop
    report["verdict"] = describe_result(report, obstacle)

    clear_run_results(job.output)
    publish(scratch / ("candidate" if report["accepted"] else "original"), job.output)
    if candidate and not report["accepted"]:
        publish(scratch / "candidate", job.output / REJECTED_FOLDER)
    write_text(job.output / REPORT_MARKDOWN, stage_markdown(report))
    write_text(job.output / REPORT_JSON, json.dumps(report, indent=2) + "\n")
    return report


def _measure(job: Job, rows: list[_Row], pictures: tuple[Path, ...]) -> dict[str, Any]:
    """Fill in the rows' efficiency, all timed in turns. Returns the environments."""
    local = LocalDevice(job.threads)
    for device, seconds in [(local, _TIMING_SECONDS), *([(job.phone, _PHONE_SECONDS)] if job.phone else [])]:
        timed = [(row.facts, row.file) for row in rows if row.file and (device is local or row.phone)]
        measurements = device.measure([file for _, file in timed], seconds, pictures)
        for (facts, file), measurement in zip(timed, measurements, strict=True):
            figures = {"runtime": runtime_name(file), **efficiency_row(count(file), measurement)}
            figures["speedup"] = measurement.speedup_over(measurements[0])
            facts.update(figures if device is local else {"phone": figures})
    return {"environment": local.environment(), **({"phone": job.phone.environment()} if job.phone else {})}


def _new_folder(parent: Path, name: str) -> Path:
    (parent / name).mkdir()
    return parent / name
