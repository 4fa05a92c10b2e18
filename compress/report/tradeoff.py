"""Accuracy against latency: for a search's candidates, or along a fixed recipe's stages."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from compress.report.charts import AMBER, BLUE, GREEN, GREY, INK, RED, Drawing, add_legend, short
from compress.report.efficiency import METRIC_NAMES

Report = Mapping[str, Any]
_ROLE_COLORS = {"winner": GREEN, "fallback": AMBER}


def tradeoff_charts(report: Report) -> dict[str, Drawing]:
    """By title."""
    metrics = list(report["stages"][0]["accuracy"])
    if candidates := report.get("candidates"):
        return {
            "Change in accuracy": partial(_changes, report),
            "Predicted against measured": partial(_predictions, candidates),
        }
    if len(_timed_stages(report)) < 2:
        return {}
    return {METRIC_NAMES[metric]: partial(_stages, report, metric) for metric in metrics}


def _changes(report: Report, axes: Axes) -> None:
    candidates, original = report["candidates"], report["stages"][0]
    latencies = [each["latency_ms"] for each in candidates]
    estimates = [-each["estimated_loss"] for each in candidates]
    [start] = axes.plot(original.get("phone", original)["latency_ms"], 0, "s", color=INK)
    [estimated] = axes.plot(latencies, estimates, "o", color=BLUE, mfc="white")
    legend: list[tuple[Any, str]] = [(start, "Original"), (estimated, "Estimated")]
    for each, estimate in zip(candidates, estimates, strict=True):
        _name_point(axes, each["name"], each["latency_ms"], estimate)
        if each.get("points_lost"):
            measured, color = -max(each["points_lost"].values()), _ROLE_COLORS.get(each["role"], BLUE)
            axes.plot([each["latency_ms"]] * 2, [estimate, measured], color=color, lw=0.8, zorder=1)
            [mark] = axes.plot(each["latency_ms"], measured, "D", color=color)
            legend.append((mark, f"Measured: {each['role']}"))
    legend += _bound(report, 0, axes)
    _finish(axes, "Points, worst metric", legend)


def _predictions(candidates: list[Report], axes: Axes) -> None:
    measured, predicted = ([each[key] for each in candidates] for key in ("latency_ms", "predicted_ms"))
    end = 1.1 * max(measured)
    band = axes.fill_between([0, end], [0, 0.9 * end], [0, 1.1 * end], color=GREY, alpha=0.3, lw=0)
    [dots] = axes.plot(measured, predicted, "o", color=BLUE, ms=4)
    _finish(axes, "Predicted ms", [(dots, "Candidates"), (band, "Within 10 %")])
    axes.set(xlim=(0, end), ylim=(0, None))


def _stages(report: Report, metric: str, axes: Axes) -> None:
    stages = _timed_stages(report)
    latencies = [stage["latency_ms"] for stage in stages]
    values = [100 * stage["accuracy"][metric] for stage in stages]
    [path] = axes.plot(latencies, values, "o-", color=GREY, mec=BLUE, mfc="white", ms=5, lw=1)
    [start] = axes.plot(latencies[0], values[0], "s", color=INK)
    [end] = axes.plot(latencies[-1], values[-1], "D", color=GREEN if report["accepted"] else RED)
    legend = [(start, "Original"), (end, "Result" if report["accepted"] else "Not accepted")]
    if len(stages) > 2:
        legend.append((path, "Stages, in order"))
    _finish(axes, f"{METRIC_NAMES[metric]}, points", legend + _bound(report, values[0], axes))


def _timed_stages(report: Report) -> list[Report]:
    """Those in the original's runtime: another's latency says nothing about compression."""
    runtime = report["stages"][0]["runtime"]
    return [stage for stage in report["stages"] if "accuracy" in stage and stage.get("runtime") == runtime]


def _bound(report: Report, original: float, axes: Axes) -> list[tuple[Any, str]]:
    drop = report["max_drop"]
    if drop is None or drop >= 100:
        return []
    return [(axes.axhline(original - drop, color=RED, lw=1, ls=":"), f"--max-drop {drop:g}")]


def _name_point(axes: Axes, name: str, x: float, y: float) -> None:
    axes.annotate(short(name), (x, y), (6, -3), textcoords="offset points", va="top", fontsize=8)


def _finish(axes: Axes, unit: str, legend: list[tuple[Any, str]]) -> None:
    axes.margins(x=0.15, y=0.15)
    axes.set(xlabel="Latency, ms", ylabel=unit, xlim=(0, None))
    add_legend(axes, legend)
