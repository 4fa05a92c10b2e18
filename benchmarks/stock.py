"""`run` and `export` beside the stock export: the model's own library, through pnnx.

    python -m benchmarks.stock rice|resnet18|export

The first two take 15 minutes each. Exits 1 if a target is missed.
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import click
import numpy as np
import pnnx
import timm
import torch
from scipy.stats import wilcoxon

import compress
from benchmarks.commands import ASSETS, compress_command, write_page
from compress.data import open_dataset
from compress.devices.local import LocalDevice
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.report.efficiency import METRIC_NAMES
from compress.report.stages import stage_table
from compress.report.table import Table
from tests.oracles.upstream import load_checkpoint

ROUNDS = 200
DETECTION = ("map50", "map50_95")


def stock_export(module, size, folder):
    folder.mkdir()
    example = torch.rand(1, 3, size, size)
    with chdir(folder), torch.no_grad():
        module(example)  # a YOLO makes its grids, which the trace then holds as constants
        pnnx.export(module, "stock.pt", example, fp16=True, check_trace=False)
    return open_model(folder / "stock.ncnn.param", LoadOptions(imgsz=size))


def yolov5_with_decoding(checkpoint):
    model = load_checkpoint(checkpoint).fuse()
    model.model[-1].export, model.model[-1].inplace = True, False
    return model


def resnet18_kept_to(wordnet_ids):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    rows = [timm.data.ImageNetInfo().label_names().index(name) for name in wordnet_ids]
    head = torch.nn.Linear(model.fc.in_features, len(rows))
    head.load_state_dict({key: value[rows] for key, value in model.fc.state_dict().items()})
    model.fc = head
    return model


def race(stock, folder, data, threads):
    """Milliseconds of the stock network and of ours with its decoding, a pair for each interleaved round.

    Our decoding includes the threshold and NMS, which the stock model also needs but is not charged for.
    """
    ours, device = open_model(folder, LoadOptions()), LocalDevice(threads)
    dataset = open_dataset(data)
    pictures = [sample.path for sample in dataset.val or dataset.train][::8]
    decode_ms = device.measure([ours], 0.1, pictures)[0].decode_ms
    with device.line_up([stock, ours]) as lineup:
        return np.array([lineup.short_round() for _ in range(ROUNDS)]) + np.array([0, decode_ms])


def accuracy_rows(before, after, metrics, bound):
    for key in metrics:
        measured = f"{100 * before[key]:.2f} to {100 * after[key]:.2f}"
        yield (
            METRIC_NAMES[key],
            f"loses at most {bound:g}",
            measured,
            round(100 * (before[key] - after[key]), 6) <= bound,
        )


def run_beside(stock, model, data, option, metrics, smaller, scratch):
    out, (key, value) = scratch / "out", option
    run = compress_command(
        "run", model, "--data", data, f"--{key.replace('_', '-')}", value, "-o", out, "--json", allowed=(0, 1)
    )
    report, rows = json.loads(run.output), []
    compressed = out if report["accepted"] else out / "rejected"
    for threads in (1, 2):
        theirs, ours = np.median(race(stock, compressed, data, threads), axis=0)
        measured = f"{theirs / ours:.2f}x ({theirs:.2f} to {ours:.2f} ms)"
        rows.append((f"Latency, threads: {threads}", "2.5x", measured, theirs / ours >= 2.5))
    if smaller:
        size = compress.info(compressed)["size_mb"]
        measured = f"{stock.size_mb / size:.1f}x ({stock.size_mb:.2f} to {size:.2f} MB)"
        rows.append(("Size", f"{smaller}x", measured, stock.size_mb >= smaller * size))
    before, after = compress.evaluate(model, data, **{key: value}), compress.evaluate(compressed, data)
    rows += accuracy_rows(before, after, metrics, 1)
    rows.append(("Time", "15 min", f"{run.seconds / 60:.1f} min", run.seconds <= 900))
    rows.append(("Peak RAM", "6 GB", f"{run.peak_mb / 1e3:.1f} GB", run.peak_mb <= 6000))
    return rows, {"The run's own table": stage_table(report)}


def rice(scratch):
    """`run` on rice-yolov5n.pt at 320 px"""
    checkpoint, data = ASSETS / "checkpoints/rice-yolov5n.pt", ASSETS / "data/rice-disease/data.yaml"
    stock = stock_export(yolov5_with_decoding(checkpoint), 320, scratch / "stock")
    return run_beside(stock, checkpoint, data, ("imgsz", 320), DETECTION, 8, scratch)


def resnet18(scratch):
    """`run` on timm's ResNet-18, kept to Imagenette's ten classes"""
    data = ASSETS / "data/imagenette"
    stock = stock_export(resnet18_kept_to(open_dataset(data).classes), 224, scratch / "stock")
    return run_beside(stock, "timm:resnet18.a1_in1k", data, ("keep_classes", "data"), ["top1"], None, scratch)


def export(scratch):
    """`export` of coco-yolov5n.pt at 320 px"""
    checkpoint, data, out = ASSETS / "checkpoints/coco-yolov5n.pt", ASSETS / "data/coco-val/data.yaml", scratch / "out"
    seconds = compress_command("export", checkpoint, "--imgsz", 320, "-o", out).seconds
    rows = [("Time", "20 s", f"{seconds:.1f} s", seconds < 20)]
    rows += accuracy_rows(compress.evaluate(checkpoint, data, imgsz=320), compress.evaluate(out, data), DETECTION, 0.3)
    stock = stock_export(yolov5_with_decoding(checkpoint), 320, scratch / "stock")
    for threads in (1, 2):
        theirs, ours = race(stock, out, data, threads).T
        slower = wilcoxon(ours, theirs, alternative="greater").pvalue < 0.05
        measured = f"{np.median(theirs):.2f} to {np.median(ours):.2f} ms"
        rows.append((f"Latency, threads: {threads}", "not slower (Wilcoxon, 5 %)", measured, not slower))
    return rows, {}


CASES = {case.__name__: case for case in (rice, resnet18, export)}


@click.command(help=__doc__)
@click.argument("case", type=click.Choice(list(CASES)))
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder in which to leave the models.")
def main(case, keep):
    if keep:
        keep.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        rows, more = CASES[case](keep.resolve() if keep else Path(scratch))
    cells = [(*row[:3], "met" if row[3] else "MISSED") for row in rows]
    notes = [f"Measured on {LocalDevice().environment()['cpu']}, in {ROUNDS} interleaved rounds."]
    targets = Table(["", "Target", "Stock or original, to ours", ""], cells, notes, text_columns=4)
    write_page("stock", CASES[case].__doc__, {"": targets, **more}, case)
    sys.exit(not all(row[3] for row in rows))


if __name__ == "__main__":
    main()
