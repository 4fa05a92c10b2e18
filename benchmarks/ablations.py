"""What each lever is worth before any training, at equal estimated speed. Takes about three minutes.

It scores on pictures held out of the training split, because the recipes are chosen by it.
"""

import numpy as np
import torch
from compress.passes.factorise import Factorise

import compress
from benchmarks.commands import ASSETS, write_page
from compress.data import open_dataset
from compress.data.images import read_image
from compress.model.fusing import fuse
from compress.passes.activation import SwapActivation
from compress.passes.base import Context
from compress.passes.ghost import Ghost
from compress.passes.prune import Prune
from compress.passes.stem import ShrinkStem
from compress.report.table import Table
from compress.runtimes import default_threads, start_runtime
from compress.tasks.preprocess import prepare
from compress.training.losses import distillation_loss
from compress.training.views import PicturePool


def compare(original, dataset, variants):
    """Variants that begin with the same steps share that work."""
    paths = [sample.path for sample in dataset.train]
    held = {path for index, path in enumerate(paths) if index // 5 % 6 == 0}  # in runs, as neighbours look alike
    pool = PicturePool([path for path in paths if path not in held], original.spec, dataset.skipped)
    inputs = [prepare(read_image(path), original.spec)[0] for path in sorted(held)]

    def answers(model):
        outputs = zip(*map(start_runtime(model, default_threads()), inputs), strict=True)
        return [torch.from_numpy(np.stack(output)) for output in outputs]

    expected, models, rows = answers(original), {(): original}, []
    for name, steps in variants.items():
        for count in range(1, len(steps) + 1):
            if steps[:count] not in models:
                context = Context(original, pool, seed=count, threads=1, seconds=1e6)
                models[steps[:count]] = steps[count - 1].apply(models[steps[: count - 1]], context).model
        loss = distillation_loss(answers(models[steps]), expected, original.spec.head)
        rows.append([name, f"{float(loss):.2f}", f"{compress.info(models[steps])['params']:,}"])
    note = f"The distillation loss against the original on {len(held)} pictures; lower is better. One seed."
    return Table(["Steps", "Loss", "Params"], rows, [note])


def main():
    rice = fuse(compress.load(ASSETS / "checkpoints/rice-yolov5n.pt", imgsz=320))
    activation, stem, prune = SwapActivation(), ShrinkStem(), Prune(speedup=2.5)
    detector = {
        "prune": (prune,),
        "activation, prune": (activation, prune),
        "activation, stem, prune": (activation, stem, prune),
        "activation, stem, Ghost wherever it is faster, prune": (activation, stem, Ghost(least_fit=0), prune),
        "activation, stem, prune in two rounds": (activation, stem, Prune(speedup=2), prune),
    }
    imagenette = open_dataset(ASSETS / "data/imagenette")
    resnet = fuse(compress.load("timm:resnet18.a1_in1k", keep_classes=imagenette.classes))
    classifier = {"stem, prune": (stem, prune), "stem, factorise, prune": (stem, Factorise(), prune)}
    sections = {
        "rice-yolov5n.pt at 320 px": compare(rice, open_dataset(ASSETS / "data/rice-disease"), detector),
        "ResNet-18, ten classes": compare(resnet, imagenette, classifier),
    }
    write_page("ablations", "Ablations at an estimated 2.5x, before recovery", sections)


if __name__ == "__main__":
    main()
