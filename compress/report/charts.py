"""Charts, as SVG for a page or as PNG. Each is narrow enough to be read on a phone."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from compress.report.comparison import COMPRESSED, ORIGINAL, LayerPair
from compress.report.efficiency import METRIC_NAMES, points
from compress.report.table import printable
from compress.tasks.base import RECALL_STEPS, Accuracy

Drawing = Callable[[Axes], None]

INK, GREY, BLUE, GREEN, AMBER, RED = "#1c2530", "#aab2bd", "#0b6bcb", "#17753c", "#b96a00", "#b42318"
_CLASS_COLORS = ("#0b6bcb", "#e07b00", "#1a9850", "#d6336c", "#7c4dcc", "#0e9aa7", "#8c564b", "#a3a000")
_WIDTH, _HEIGHT = 4.6, 3.0  # inches
_PNG_DPI = 220
_LONGEST_NAME = 24
# Matplotlib's own font has no Chinese, Japanese or Korean.
_WIDER_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Hiragino Sans", "Arial Unicode MS", "Microsoft YaHei")
_STYLE = {
    "font.size": 9.5,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "compress",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), GREY),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
}


def render(drawing: Drawing, kind: Literal["svg", "png"] = "svg") -> bytes:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = {"font.family": ["sans-serif", *(name for name in _WIDER_FONTS if name in installed)]}
    content = io.BytesIO()
    with style.context(["default", _STYLE, fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((_WIDTH, _HEIGHT), layout="constrained")
        drawing(figure.add_subplot())
        figure.savefig(content, format=kind, dpi=_PNG_DPI, metadata={"Date": None} if kind == "svg" else None)
    return content.getvalue()


def class_charts(accuracies: Mapping[str, Accuracy], most_classes: int) -> dict[str, Drawing]:
    """By file name: a detector's PR curves and AP by class, or a classifier's top-1. The last model is the subject."""
    subject = list(accuracies.values())[-1]
    bars = partial(_class_bars, accuracies, most_classes)
    return (
        {"pr-curves": partial(_pr_curves, accuracies), "ap-by-class": bars}
        if subject.curves
        else {"top1-by-class": bars}
    )


def _pr_curves(accuracies: Mapping[str, Accuracy], axes: Axes) -> None:
    *references, (subject_name, subject) = accuracies.items()
    legend = []
    if len(subject.curves) > len(_CLASS_COLORS):
        classes = axes.plot(RECALL_STEPS, np.transpose(list(subject.curves.values())), color=BLUE, lw=0.6, alpha=0.2)
        legend.append((classes[0], f"Each of {len(classes)} classes"))
    else:
        for (name, curve), color in zip(subject.curves.items(), _CLASS_COLORS, strict=False):
            for _, reference in references:
                axes.plot(RECALL_STEPS, reference.curves[name], color=color, lw=0.8, ls="--", alpha=0.7)
            [line] = axes.plot(RECALL_STEPS, curve, color=color, lw=1.2)
            legend.append((line, f"{short(name, 18)} {points(subject.per_class[name]['map50'])}"))
    for name, accuracy in accuracies.items():
        mean = np.mean(list(accuracy.curves.values()), 0)
        [line] = axes.plot(RECALL_STEPS, mean, color=INK, lw=2, ls="-" if name == subject_name else (0, (2, 1)))
        legend.append((line, f"{name if references else 'All classes'} {points(accuracy.metrics['map50'])}"))
    axes.set(xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
    add_legend(axes, legend)


def _class_bars(accuracies: Mapping[str, Accuracy], most: int, axes: Axes) -> None:
    first, subject = next(iter(accuracies.values())), list(accuracies.values())[-1]
    metric = "map50" if subject.curves else "top1"
    names = sorted(subject.per_class, key=lambda name: -subject.per_class[name][metric])
    label = f"{'AP50' if subject.curves else METRIC_NAMES[metric]}, points"
    if len(names) > most:
        if len(accuracies) > 1:
            names.sort(key=lambda name: first.per_class[name][metric] - subject.per_class[name][metric])
        label += f"\n({'most lost' if len(accuracies) > 1 else 'weakest'}: {most} of {len(names)} classes)"
        names = names[-most:]
    thickness, legend = 0.76 / len(accuracies), []
    for index, (model, accuracy) in enumerate(accuracies.items()):
        values = [100 * accuracy.per_class[name][metric] for name in names]
        rows = np.arange(len(names)) + (index + 0.5) * thickness - 0.38
        bars = axes.barh(rows, values, thickness, color=BLUE if accuracy is subject else GREY)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
        legend.append((bars, model))
    name_rows(axes, names, 0.07 + 0.13 * len(accuracies))
    axes.set(xlabel=label, xlim=(0, 112), xticks=range(0, 101, 20))
    if len(accuracies) > 1:
        add_legend(axes, legend)


def by_layer(pairs: Sequence[LayerPair], figure: Literal["ms", "width"], axes: Axes) -> None:
    places, legend = np.arange(1, len(pairs) + 1), []
    for side, (name, color, thickness) in enumerate([(ORIGINAL, GREY, 0.9), (COMPRESSED, BLUE, 0.55)]):
        values = np.array([getattr(pair[side], figure, 0) for pair in pairs])
        # One outline with gaps is far quicker to draw than a rectangle for each layer.
        edges = np.column_stack([places - thickness / 2, places + thickness / 2]).ravel()
        outline = axes.stairs(np.column_stack([values, 0 * values]).ravel()[:-1], edges, fill=True, color=color, lw=0)
        legend.append((outline, f"{name} {values.sum():.2f} ms" if figure == "ms" else name))
    axes.set(xlabel="Layer, from input to output", ylabel="ms" if figure == "ms" else "Output channels")
    axes.set_xlim(0, len(pairs) + 1)
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    axes.grid(axis="x", visible=False)
    add_legend(axes, legend)


def latency_spread(names: Sequence[str], samples: Sequence[Sequence[float]], axes: Axes) -> None:
    """A bar to each median, and a line over the middle 80 % of the samples."""
    low, median, high = np.transpose([np.percentile(own, [10, 50, 90]) for own in samples])
    axes.barh(range(len(names)), median, 0.6, color=BLUE, xerr=[median - low, high - median], ecolor=INK, capsize=2)
    for row, (value, end) in enumerate(zip(median, high, strict=True)):
        axes.annotate(f"{value:.2f}", (end, row), (4, 0), textcoords="offset points", va="center", fontsize=8)
    name_rows(axes, names, 0.34)
    axes.set(xlabel="ms: median, p10 to p90", xlim=(0, 1.2 * high.max()))


def named_bars(names: Sequence[str], values: Sequence[float], unit: str, axes: Axes) -> None:
    axes.bar_label(axes.barh(range(len(names)), values, 0.6, color=BLUE), fmt="%.2f", padding=3, fontsize=8)
    name_rows(axes, names, 0.34)
    axes.set(xlabel=unit)
    axes.margins(x=0.2)


def name_rows(axes: Axes, names: Sequence[str], inches_each: float) -> None:
    axes.set_yticks(range(len(names)), ["\n".join(map(short, name.split("\n")[:2])) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    _figure(axes).set_figheight(0.7 + inches_each * max(len(names), 2))


def add_legend(axes: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """Below the chart, which grows to hold it."""
    figure = _figure(axes)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.19 * ((len(entries) + 1) // 2))
    handles, labels = zip(*entries, strict=True)
    legend = figure.legend(handles, ["?"] * len(labels), loc="outside lower center", ncols=2)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # given directly, one that starts with an underscore is dropped


def short(name: str, most: int = _LONGEST_NAME) -> str:
    """Cut in the middle, since paths and numbered names differ at their ends."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure
