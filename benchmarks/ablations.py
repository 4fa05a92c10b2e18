"""What each lever of the search is worth: the same speed-up with all of them, and with one left out.

It scores on pictures held out of the training split, because the search's defaults are chosen by it.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch

import compress
from benchmarks.commands import ASSETS, write_page
from compress.data import open_dataset
from compress.data.images import read_image
from compress.devices.latency import LatencyModel
from compress.devices.local import LocalDevice
from compress.exporting.algorithms import tune_algorithms
from compress.exporting.folder import write_unchecked_ncnn
from compress.formats.ncnn_forms import ALL_FORMS
from compress.model.fusing import fuse
from compress.passes.base import Context
from compress.passes.edits import Restructure
from compress.passes.edits.levers import LEVERS
from compress.passes.ghost import Ghost
from compress.passes.prune import Prune
from compress.passes.recover import Recover
from compress.report.efficiency import describe_environment
from compress.report.table import Table
from compress.runtimes import start_runtime
from compress.support.files import new_folder
from compress.tasks.preprocess import prepare
from compress.training.losses import distillation_loss
from compress.training.views import PicturePool

PASS_SECONDS = 4
DEVICE = LocalDevice(1)
WITHOUT_FORMS = "without the quicker forms"


def rungs(speedups, steps, levers=tuple(LEVERS), **pruning):
    return [
        step
        for speedup in speedups
        for step in (
            *[Restructure(speedup=speedup, levers=levers)] * bool(levers),
            Prune(speedup=speedup, limit=0.99, **pruning),
            *([Recover(steps=steps, rate=0.006)] if steps else []),
        )
    ]


def compare(original, dataset, variants, scratch):
    paths = [sample.path for sample in dataset.train]
    held = {path for index, path in enumerate(paths) if index // 5 % 8 == 0}  # in runs, as neighbours look alike
    pool = PicturePool([path for path in paths if path not in held], original.spec, dataset.skipped)
    plain = Context(original, pool, LatencyModel(DEVICE), 0, PASS_SECONDS)
    inputs = [prepare(read_image(path), original.spec)[0] for path in sorted(held)]

    def answers(file):
        outputs = zip(*map(start_runtime(file, 1), inputs), strict=True)
        return [torch.from_numpy(np.stack(output)) for output in outputs]

    files, edits = {"original": write_unchecked_ncnn(original, new_folder(scratch / "original"))}, {}
    for name, steps in variants.items():
        model, notes = original, []
        context = plain if name == WITHOUT_FORMS else replace(plain, latency=plain.latency.allowing(ALL_FORMS))
        head_start = plain.predicted_ms(original) / context.predicted_ms(original)
        for step in steps:
            if isinstance(step, Restructure | Prune):
                step = step.model_copy(update={"speedup": step.speedup / head_start})
            outcome = step.apply(model, replace(context, seconds=1e6) if isinstance(step, Recover) else context)
            notes += [outcome.note] * (isinstance(step, Restructure | Ghost) and outcome.model is not model)
            model = outcome.model
        forms = context.paying_forms(model)
        files[name], edits[name] = write_unchecked_ncnn(model, new_folder(scratch / name), forms), "; ".join(notes)
        if len(edits) == 1:
            tuned = files["all, algorithms tuned"] = write_unchecked_ncnn(model, new_folder(scratch / "tuned"), forms)
            edits["all, algorithms tuned"] = f"{tune_algorithms(tuned, DEVICE)} layers"
    before, *after = DEVICE.measure(list(files.values()), 0.6)
    expected, rows = answers(files.pop("original")), []
    for (name, file), timed in zip(files.items(), after, strict=True):
        loss = float(distillation_loss(answers(file), expected, original.spec.head))
        rows.append([name, edits[name], f"{before.latency_ms / timed.latency_ms:.2f}", f"{loss:.2f}"])
    note = f"The distillation loss against the original on {len(held)} pictures; lower is better. One seed."
    return Table(["Levers", "Edits made", "Speed-up", "Loss"], rows, [note], text_columns=2)


@click.command(help=__doc__)
@click.option("--steps", default=40, help="Of recovery after each of the detector's two rounds.")
def main(steps):
    rice = fuse(compress.load(ASSETS / "checkpoints/rice-yolov5n.pt", imgsz=320))
    speedups, dropping = (2.5, 4), ("block", "layer", "branch")
    left_out = {"activation": ("activation",), "kernel and stem": ("kernel", "stem"), ", ".join(dropping): dropping}
    detector = {
        "all": rungs(speedups, steps),
        WITHOUT_FORMS: rungs(speedups, steps),
        **{
            f"without {name}": rungs(speedups, steps, tuple(lever for lever in LEVERS if lever not in levers))
            for name, levers in left_out.items()
        },
        "with Ghost wherever it is faster": [Ghost(least_fit=0), *rungs(speedups, steps)],
    }
    imagenette = open_dataset(ASSETS / "data/imagenette")
    resnet = fuse(compress.load("timm:resnet18.a1_in1k", keep_classes=imagenette.classes))
    classifier = {
        "all": rungs([2], 0),
        WITHOUT_FORMS: rungs([2], 0),
        "without low rank": rungs([2], 0, low_rank=False),
        "without edits": rungs([2], 0, ()),
    }
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        sections = {
            f"rice-yolov5n.pt at 320 px, to 4x in two rounds of {steps} steps": compare(
                rice, open_dataset(ASSETS / "data/rice-disease"), detector, Path(one)
            ),
            "ResNet-18, ten classes, to 2x with no recovery": compare(resnet, imagenette, classifier, Path(other)),
        }
    write_page("ablations", f"Ablations. {describe_environment(DEVICE.environment()).partition('. CPU')[0]}", sections)


if __name__ == "__main__":
    main()
