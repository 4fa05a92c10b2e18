"""The page of `run`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from compress.model.spec import Size, format_size
from compress.report import charts
from compress.report.comparison import ORIGINAL, Insight, LayerFigures, LayerPair
from compress.report.efficiency import METRIC_NAMES, points
from compress.report.html.rendering import render
from compress.report.pictures import class_color
from compress.report.stages import report_tables
from compress.report.table import Table
from compress.report.tradeoff import tradeoff_charts
from compress.tasks.base import Accuracy

_CLASSES_DRAWN = 12
_CLASS_CHART_TITLES = {"pr-curves": "PR curves", "ap-by-class": "AP by class", "top1-by-class": "Top-1 by class"}
_CLASS_COLUMNS = {"map50": "AP50", "map50_95": "AP50-95", "top1": "Top-1"}


def run_page(report: Mapping[str, Any], insight: Insight | None) -> str:
    """From a run's report. Without `insight`, the page ends after accuracy against latency."""
    output = PurePath(report["output"])
    return render(
        "run.html",
        title=PurePath(report["model"]).name,
        report=report,
        # The page is passed around, and need not tell where its owner keeps files.
        verdict=report["verdict"].replace(str(output), f"…/{output.name}")
        if output.is_absolute()
        else report["verdict"],
        input_size=format_size(report["input"]),
        tiles=_tiles(report),
        tables=report_tables(report),
        tradeoff=_rendered(tradeoff_charts(report)),
        insight=insight,
        place_box=_place_box,
        class_color=class_color,
        **(_insight_parts(insight) if insight else {}),
    )


def _tiles(report: Mapping[str, Any]) -> list[tuple[str, str, list[str]]]:
    """The headline figures, each as its name, its value and lines below it."""
    if report["points_lost"] is None:
        return []
    old, new = report["stages"][0], report["stages"][-1]
    timings = [("Speed-up", old, new)]
    if "phone" in old and "phone" in new:
        where = "emulated" if report["phone"]["emulated"] else "phone"
        timings.append((f"Speed-up, {where}", old["phone"], new["phone"]))
    tiles = [
        (name, f"{after['speedup']:.2f}x", [f"{before['latency_ms']:.2f} → {after['latency_ms']:.2f} ms"])
        for name, before, after in timings
    ]
    sizes = f"{old['size_mb']:.2f} → {new['size_mb']:.2f} MB"
    tiles.append(("Smaller by", f"{old['size_mb'] / new['size_mb']:.1f}x", [sizes]))
    agreement = " agreement" * (report["data"]["measured_against"] == "original")
    for metric, lost in report["points_lost"].items():
        lines = [f"{points(old['accuracy'][metric])} → {points(new['accuracy'][metric])} points"]
        if interval := (report.get("interval") or {}).get(metric):
            lines.append(f"95 %: {interval[0]:+.1f} to {interval[1]:+.1f}")
        name = METRIC_NAMES[metric].removesuffix(agreement) + agreement
        tiles.append((name, f"{0 - lost:+.2f}", lines))
    return tiles


def _insight_parts(insight: Insight) -> dict[str, Any]:
    by_class = charts.class_charts(insight.accuracies, _CLASSES_DRAWN) if insight.accuracies else {}
    by_layer: dict[str, charts.Drawing] = {
        "Time": partial(charts.by_layer, insight.layers, "ms"),
        "Width": partial(charts.by_layer, insight.layers, "width"),
    }
    return {
        "layer_charts": _rendered(by_layer) if insight.layers else {},
        "layers": _layer_table(insight.layers),
        "class_charts": _rendered({_CLASS_CHART_TITLES[name]: drawing for name, drawing in by_class.items()}),
        "classes": _class_table(insight.accuracies) if by_class else None,
        "against_labels": ORIGINAL in insight.accuracies,
    }


def _rendered(drawings: Mapping[str, charts.Drawing]) -> dict[str, bytes]:
    return {title: charts.render(drawing) for title, drawing in drawings.items()}


def _layer_table(pairs: Sequence[LayerPair]) -> Table:
    def name(layer: LayerFigures | None, absent: str) -> str:
        return f"{layer.name}, {layer.kind}" if layer else absent

    rows = [
        [
            str(number),
            name(pair[0], "(added)"),
            name(pair[1], "(dropped)"),
            *(f"{layer.width:,}" if layer else "" for layer in pair),
            *(f"{layer.ms:.3f}" if layer else "" for layer in pair),
        ]
        for number, pair in enumerate(pairs, 1)
    ]
    headers = ["Layer", "Original", "Compressed", "Width before", "Width after", "ms before", "ms after"]
    return Table(headers, rows, text_columns=3)


def _class_table(accuracies: Mapping[str, Accuracy]) -> Table:
    models = list(accuracies.values())
    metrics = [metric for metric in _CLASS_COLUMNS if metric in models[0].metrics]
    headers, rows = ["Class"], [[name] for name in models[0].per_class]
    for metric in metrics:
        title = _CLASS_COLUMNS[metric]
        headers += [f"{title} before", f"{title} after", "Change"] if len(models) > 1 else [title]
        for row in rows:
            values = [model.per_class[row[0]][metric] for model in models]
            row += [*map(points, values), *(f"{100 * (value - values[0]):+.1f}" for value in values[1:])]
    return Table(headers, rows)


def _place_box(item: Mapping[str, Any], size: Size) -> tuple[str, str]:
    """A box's CSS classes, which keep its label inside the picture, and its place."""
    left, top, right, bottom = (100 * value / side for value, side in zip(item["box"], size[::-1] * 2, strict=True))
    edges = f"left:{left:.1f}%;top:{top:.1f}%;width:{right - left:.1f}%;height:{bottom - top:.1f}%"
    return f"box{' high' * (top < 10)}{' right' * (left > 50)}", edges
