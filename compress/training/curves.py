"""A run's plots, each as a PNG with its numbers beside it as CSV."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from compress.model.graph import Array
from compress.support.files import atomic_path
from compress.training.state import Epoch

PLOTTED = {"map50": "mAP50", "map50_95": "mAP50-95", "top1": "Top-1", "top5": "Top-5"}


def write_curves(history: Sequence[Epoch], folder: Path) -> None:
    scored = [epoch for epoch in history if epoch.metrics]
    keys = list(scored[0].metrics) if scored else []
    rows = ([e.epoch, e.loss, e.pictures, e.seconds, *(e.metrics.get(key, "") for key in keys)] for e in history)
    _write_csv(folder / "curves.csv", ["epoch", "loss", "pictures", "seconds", *keys], rows)
    figure = Figure((10, 4), layout="constrained")
    loss, accuracy = figure.subplots(1, 2, sharex=True)
    loss.plot([epoch.epoch for epoch in history], [epoch.loss for epoch in history], marker=".")
    loss.set(xlabel="Epoch", title="Training loss")
    loss.xaxis.set_major_locator(MaxNLocator(integer=True))
    for key in filter(PLOTTED.__contains__, keys):
        accuracy.plot([e.epoch for e in scored], [100 * e.metrics[key] for e in scored], ".-", label=PLOTTED[key])
        accuracy.legend()
    accuracy.set(xlabel="Epoch", ylabel="Points", title="Validation, averaged weights")
    _write_png(folder / "curves.png", figure)


def write_anchor_plot(mean_ious: Mapping[int, float], sizes: Array, anchors: Array, folder: Path) -> None:
    _write_csv(folder / "anchors.csv", ["k", "mean_iou"], mean_ious.items())
    figure = Figure((10, 4), layout="constrained")
    sweep, spread = figure.subplots(1, 2)
    sweep.plot(list(mean_ious), list(mean_ious.values()), marker="o")
    sweep.set(xlabel="K", ylabel="Mean IoU", title="K-means on the training boxes", xticks=list(mean_ious)[::2])
    spread.plot(*sizes[:: len(sizes) // 5000 + 1].T, ".", markersize=2, alpha=0.4, label="Boxes")
    spread.plot(*anchors.T, "X", label="The model's anchors")
    spread.set(xlabel="Width in input pixels", ylabel="Height", xscale="log", yscale="log", title="Sizes")
    spread.legend()
    _write_png(folder / "anchors.png", figure)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic_path(path) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *rows])


def _write_png(path: Path, figure: Figure) -> None:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    with atomic_path(path) as partial:
        figure.savefig(partial, format="png", dpi=110)
