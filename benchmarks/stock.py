"""`export` beside the stock export: the model's own library, through pnnx. Exits 1 if a target is missed."""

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
from compress.report.table import Table
from tests.oracles.upstream import load_checkpoint

ROUNDS = 120


def stock_export(module, size, folder):
    folder.mkdir()
    example = torch.rand(1, 3, size, size)
    with chdir(folder), torch.no_grad():
        module(example)  # a YOLO makes its grids, which the trace then holds as constants
        pnnx.export(module, "stock.pt", example, fp16=True, check_trace=False)
    return open_model(folder / "stock.ncnn.param", LoadOptions(imgsz=size))


def yolov5_with_decoding(checkpoint, first_classes=None):
    """With `first_classes` the head is cut to those, as a careful user would do."""
    model = load_checkpoint(checkpoint).fuse()
    if first_classes:
        head = model.model[-1]
        rows = torch.arange(head.na * head.no).view(head.na, -1)[:, : 5 + first_classes].flatten()
        for conv in head.m:
            conv.weight.data, conv.bias.data, conv.out_channels = (
                conv.weight.data[rows],
                conv.bias.data[rows],
                len(rows),
            )
        head.nc, head.no = first_classes, 5 + first_classes
    model.model[-1].export, model.model[-1].inplace = True, False
    return model


def resnet18_kept_to(wordnet_ids):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    rows = [timm.data.ImageNetInfo().label_names().index(name) for name in wordnet_ids]
    head = torch.nn.Linear(model.fc.in_features, len(rows))
    head.load_state_dict({key: value[rows] for key, value in model.fc.state_dict().items()})
    model.fc = head
    return model


def race(files, data, threads):
    """Milliseconds of each file in each interleaved round. A file of ours is charged for its decoding.

    That includes the threshold and NMS, which a stock export also needs but is not charged for.
    """
    device, dataset = LocalDevice(threads), open_dataset(data)
    pictures = [sample.path for sample in dataset.val or dataset.train][::8]
    decode_ms = [device.measure([each], 0.1, pictures)[0].decode_ms * (each.spec.task != "raw") for each in files]
    with device.line_up(files) as lineup:
        return np.array([lineup.short_round() for _ in range(ROUNDS)]) + decode_ms


@click.command(help=__doc__)
def main():
    checkpoint, data = ASSETS / "checkpoints/coco-yolov5n.pt", ASSETS / "data/coco-val/data.yaml"
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        seconds = compress_command("export", checkpoint, "--imgsz", 320, "-o", out).seconds
        rows = [("Time", "20 s", f"{seconds:.1f} s", seconds < 20)]
        before, after = compress.evaluate(checkpoint, data, imgsz=320), compress.evaluate(out, data)
        for key in ("map50", "map50_95"):
            measured = f"{100 * before[key]:.2f} to {100 * after[key]:.2f}"
            rows.append((METRIC_NAMES[key], "loses at most 0.3", measured, before[key] - after[key] <= 0.003))
        stock = stock_export(yolov5_with_decoding(checkpoint), 320, Path(scratch) / "stock")
        for threads in (1, 2):
            theirs, ours = race([stock, open_model(out, LoadOptions())], data, threads).T
            slower = wilcoxon(ours, theirs, alternative="greater").pvalue < 0.05
            measured = f"{np.median(theirs):.2f} to {np.median(ours):.2f} ms"
            rows.append((f"Latency, threads: {threads}", "not slower (Wilcoxon, 5 %)", measured, not slower))
    cells = [(*row[:3], "met" if row[3] else "MISSED") for row in rows]
    notes = [f"Measured on {LocalDevice().environment()['cpu']}, in {ROUNDS} interleaved rounds."]
    targets = Table(["", "Target", "Stock or original, to ours", ""], cells, notes, text_columns=4)
    write_page("stock", "`export` of coco-yolov5n.pt at 320 px", {"": targets})
    sys.exit(not all(row[3] for row in rows))


if __name__ == "__main__":
    main()
