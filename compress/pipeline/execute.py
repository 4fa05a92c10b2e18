"""One run: export the original, compress it, export and measure the result, and hand over what meets the goal."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compress.data.dataset import Sample
from compress.exporting.folder import publish, write_export
from compress.formats.exported import ExportedModel
from compress.passes.cache import ModelCache
from compress.pipeline.finishing import Finished, finish
from compress.pipeline.insight import gather_insight
from compress.pipeline.job import Job
from compress.pipeline.judge import Examination, Judge
from compress.pipeline.outputs import REJECTED_FOLDER, REPORT_HTML, REPORT_JSON, REPORT_MARKDOWN, clear_run_results
from compress.pipeline.proposal import Proposal
from compress.pipeline.rows import Rows, candidate_rows
from compress.pipeline.searching import search
from compress.pipeline.stages import follow_recipe
from compress.pipeline.timetable import Timetable
from compress.pipeline.verdict import describe_result
from compress.report.comparison import Insight
from compress.report.html import run_page
from compress.report.stages import report_markdown
from compress.support.budget import Budget
from compress.support.files import new_folder, write_text
from compress.support.progress import say


@dataclass(frozen=True)
class _Result:
    files: Finished
    examination: Examination
    is_within_bound: bool


def execute(job: Job, budget: Budget, scratch: Path) -> dict[str, Any]:
    started = time.monotonic()
    lossless = write_export(job.original, new_folder(scratch / "original"), job.sample_pictures).ncnn
    timetable = Timetable(job, lossless, time.monotonic() - started, budget.seconds)
    cache = ModelCache(job.output, job.original, job.split.learn, [*job.settings, budget.seconds])
    judge = None
    if job.steps is None:
        proposal = search(job, lossless, cache, budget, timetable.reserve, new_folder(scratch / "trial"))
    else:
        judge = job.judge()  # a recipe chooses nothing, so a fault in the reported pictures may as well show now
        proposal = follow_recipe(job, job.steps, cache, budget, timetable.reserve)
    cache.drop_unused()
    say("Exporting and measuring")
    finished = {
        role: finish(job, stage.model, stage.forms, lossless, new_folder(scratch / role))
        for role, stage in proposal.finalists.items()
    }

    # From here on nothing is chosen: the reported pictures can only veto the finalists, in their order.
    judge = judge or job.judge()
    results = {role: _examine(job, judge, files) for role, files in finished.items()}
    shown = next((role for role, result in results.items() if result.is_within_bound), "winner")
    rows = Rows(job, judge, lossless, scratch)
    rows.add_stages(proposal.stages, measured=timetable.measures_stages)
    if result := results.get(shown):
        rows.add_result(result.files, result.examination)
    report = _report(job, judge, proposal, rows, results, shown)
    insight = _insight(job, judge, lossless, result) if result else None
    report |= {"budget_seconds": budget.seconds, "seconds": budget.elapsed}
    report["verdict"] = describe_result(report, proposal.obstacle)
    page = run_page(report, insight)

    clear_run_results(job.output)
    publish(scratch / report["delivered"], job.output)
    if results and report["delivered"] != "winner":
        publish(scratch / "winner", job.output / REJECTED_FOLDER)
    write_text(job.output / REPORT_HTML, page)
    write_text(job.output / REPORT_MARKDOWN, report_markdown(report))
    write_text(job.output / REPORT_JSON, json.dumps(report, indent=2) + "\n")
    return report


def _examine(job: Job, judge: Judge, files: Finished) -> _Result:
    examination, bound = judge.examine(files.export.ncnn), job.goal.max_drop
    return _Result(files, examination, bound is None or max(judge.points_lost(examination.scores).values()) <= bound)


def _report(
    job: Job, judge: Judge, proposal: Proposal, rows: Rows, results: Mapping[str, _Result], shown: str
) -> dict[str, Any]:
    environments, result = rows.measure(), results.get(shown)
    speedup = rows.facts[-1].get("phone", rows.facts[-1])["speedup"] if result else None
    least_speedup = job.goal.speedup or (1 if job.steps is None else 0)
    misses = {
        "max_drop": not result or not result.is_within_bound,
        "speedup": speedup is not None and speedup < least_speedup,
        "precision": result is not None and job.precision == "int8" and result.files.precision != "int8",
    }
    verdicts = {
        proposal.finalists[role].name: {
            "role": role,
            "accuracy": each.examination.scores,
            "points_lost": judge.points_lost(each.examination.scores),
            "interval": judge.interval(each.examination, job.seed),
        }
        for role, each in results.items()
    }
    own = verdicts[proposal.finalists[shown].name] if result else {}
    return {
        "format": "compress-report",
        "version": 1,
        "model": job.name,
        "output": str(job.output),
        "original_input": list(job.original.spec.input_size),
        "input": list((result.files.export.ncnn if result else job.original).spec.input_size),
        "recipe": job.steps and {"name": job.recipe, "steps": [{s.name: s.action.model_dump()} for s in job.steps]},
        "seed": job.seed,
        "max_drop": job.goal.max_drop,
        "target_speedup": job.goal.speedup,
        "accepted": not any(misses.values()),
        "missed": [name for name, is_missed in misses.items() if is_missed],
        "delivered": "original" if misses["max_drop"] or misses["speedup"] else shown,
        "speedup": speedup,
        "points_lost": own.get("points_lost"),
        "interval": own.get("interval"),
        "data": {
            "source": str(job.dataset.source),
            "learnt_from": len(job.split.learn),
            "reported_on": job.dataset.skipped.count_kept(job.split.report),
            "set_aside": job.split.set_aside,
            "measured_against": "labels" if judge.uses_labels else "original",
            "skipped": job.dataset.skipped.counts(),
        },
        **environments,
        "stages": rows.facts,
        "candidates": candidate_rows(proposal.candidates, verdicts),
    }


def _insight(job: Job, judge: Judge, lossless: ExportedModel, result: _Result) -> Insight:
    samples = [sample if judge.uses_labels else Sample(sample.path) for sample in judge.samples]
    predictions = list(zip(samples, judge.original.predictions, result.examination.predictions, strict=False))
    compressed = result.files.export.ncnn
    return gather_insight(lossless, compressed, samples, judge.class_ids, job.dataset.skipped, job.device, predictions)
