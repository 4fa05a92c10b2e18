from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from compress.api.reports import check_destinations
from compress.data import open_dataset
from compress.data.dataset import Dataset
from compress.devices import LOCAL, Device, open_device
from compress.errors import InputError
from compress.gate import speed
from compress.gate.baseline import Baseline, Timing, check_replaceable, read_baseline, write_baseline
from compress.gate.figures import measure_figures
from compress.gate.findings import FAILURES, Finding, against_baseline, against_budgets, against_old_figures, values
from compress.gate.limits import Limits, Settings
from compress.gate.machine import describe_machine
from compress.loaders import model_label, open_model
from compress.loaders.options import AnyModel, LoadOptions, ModelSource, source_paths
from compress.report.gate import gate_junit, gate_markdown, gate_table, metric_name
from compress.report.table import write_csv
from compress.runtimes import runtime_name
from compress.support.files import write_text
from compress.support.progress import say
from compress.tasks import task_for


def check(
    model: ModelSource,
    baseline: str | Path | None = None,
    *,
    update: bool = False,
    against: ModelSource | None = None,
    data: str | Path | None = None,
    tolerance: Settings = (),
    maximum: Settings = (),
    minimum: Settings = (),
    strict: bool = False,
    markdown: str | Path | None = None,
    junit: str | Path | None = None,
    html: str | Path | None = None,
    csv: str | Path | None = None,
    device: str = LOCAL,
    threads: int | None = None,
    precision: str | None = None,
    runner: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Hold a model against a baseline file, an older model and budgets. The result's `passed` says how it went.

    With both references, latency and RAM are held against the older model, and the rest against the baseline.
    """
    limits, settings = Limits.parse(tolerance, maximum, minimum), LoadOptions(**options)
    path = None if baseline is None else Path(baseline)
    _check_usage(path, update, against is not None, data is not None, limits)
    if path and update:
        check_replaceable(path)
    stored = read_baseline(path) if path and not update else None
    dataset = None if data is None else _labelled_data(Path(data))
    sources = [model] if against is None else [model, against]
    models = [open_model(source, settings, dataset.classes if dataset else ()) for source in sources]
    _check_models(models, sources, limits)
    new, old = models[0], None if against is None else models[1]
    inputs = [file for source in (*sources, *models) for file in source_paths(source, settings)]
    check_destinations([*inputs, *(Path(file) for file in (path, data) if file)], markdown, junit, html=html, csv=csv)

    with_threads = partial(open_device, device, precision=precision, runner=runner)
    machine = with_threads(threads)
    if stored and not (old or threads) and _recorded_threads(machine, stored.timing, new) != machine.threads:
        machine = with_threads(stored.timing.threads)
    figures = measure_figures(new, model_label(model), dataset, machine)
    if stored and path:
        findings = against_baseline(figures, stored.model, path, limits)
    elif old and against is not None:
        findings = against_old_figures(figures, measure_figures(old, model_label(against), dataset, machine), limits)
    else:
        findings = [Finding(metric, "measured", value) for metric, value in values(figures).items()]

    timing = speed.record_timing(machine, new) if update else None
    if timing:
        findings += speed.as_measured(timing.latency_ms, timing.ram_mb)
    elif old:
        calmer = with_threads(1) if not threads and machine.threads > 1 and device == LOCAL else None
        findings += speed.against_old_model(machine, new, old, limits, calmer)
    else:
        findings += speed.against_stored(machine, new, stored.timing, limits) if stored else speed.alone(machine, new)
    measured = {finding.metric: finding.value for finding in findings if isinstance(finding.value, int | float)}
    findings += against_budgets(measured, limits)
    if "latency_ms" in limits.maxima:
        findings.append(speed.against_budget(machine, new, limits.maxima["latency_ms"]))
    for line in dataset.skipped.lines() if dataset else ():
        say(line)

    result = {"model": model_label(model), **_sum_up(findings, strict), "environment": machine.environment()}
    if path and timing:
        if result["passed"]:
            write_baseline(path, Baseline(model=figures, timing=timing))
        result["verdict"] = f"Recorded {path}." if result["passed"] else f"{result['verdict']} {path} was not written."
    for to, render in ((markdown, gate_markdown), (junit, gate_junit), (html, _page)):
        if to:
            write_text(Path(to).resolve(), render(result))
    if csv:
        write_csv(Path(csv).resolve(), gate_table(result))
    return result


def _page(result: Mapping[str, Any]) -> str:
    from compress.report.html import check_page  # which takes a plain check too long to import

    return check_page(result)


def _check_usage(baseline: Path | None, update: bool, has_old_model: bool, has_data: bool, limits: Limits) -> None:
    if update and (not baseline or has_old_model):
        raise InputError("--update records one model; give it --baseline FILE, and no --against")
    if not (baseline or has_old_model or limits.maxima or limits.minima):
        raise InputError("nothing to check against; give --baseline FILE, --against OLD_MODEL, --max or --min")
    if limits.minima and not has_data:
        raise InputError("--min bounds accuracy, which needs --data")


def _labelled_data(path: Path) -> Dataset:
    dataset = open_dataset(path)
    if not dataset.labelled:
        raise InputError(f"{path}: has no labels, so it cannot check accuracy")
    return dataset


def _check_models(models: Sequence[AnyModel], sources: Sequence[ModelSource], limits: Limits) -> None:
    new, old = runtime_name(models[0]), runtime_name(models[-1])
    if new != old:
        labels = model_label(sources[-1]), model_label(sources[0])
        raise InputError(f"--against {labels[0]}: runs in {old}, but {labels[1]} in {new}; give both in one format")
    for metric in limits.minima:
        if metric not in task_for(models[0].spec).bounded_metrics:
            raise InputError(f"--min {metric}: {model_label(sources[0])} has no such figure")


def _recorded_threads(machine: Device, stored: Timing, model: AnyModel) -> int:
    """The baseline's own machine repeats its threads. Another may not have as many cores."""
    host = describe_machine(machine.environment(), runtime_name(model))["host"]
    return stored.threads if host == stored.machine.get("host") else machine.threads


def _sum_up(findings: Sequence[Finding], strict: bool) -> dict[str, Any]:
    def names(*statuses: str) -> str:
        return ", ".join(dict.fromkeys(metric_name(each.metric) for each in findings if each.status in statuses))

    failures = (*FAILURES, "inconclusive") if strict else FAILURES
    sentences = [f"Failed: {names(*failures)}." if names(*failures) else "Passed."]
    for status in ("inconclusive", "not compared"):
        if names(status):
            sentences.append(f"{status.capitalize()}: {names(status)}.")
    return {
        "passed": not names(*failures),
        "verdict": " ".join(sentences),
        "findings": [{**asdict(finding), "failed": finding.status in failures} for finding in findings],
    }
