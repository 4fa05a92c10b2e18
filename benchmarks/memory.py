"""Peak RAM of `eval`, `data` and a short `run`, as the pictures grow in number and in size.

    python -m benchmarks.memory ASSETS/checkpoints/rice-yolov5n.pt ASSETS/data/rice-disease/data.yaml

The larger sets repeat the given detection data under new names. It takes about five minutes.
"""

import os
import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
import yaml
from PIL import Image

from benchmarks.commands import POLL_SECONDS, compress_command, write_page
from compress.data import open_dataset
from compress.data.dataset import Boxes, Dataset, Sample
from compress.data.images import read_image
from compress.devices import LOCAL, open_device
from compress.report.table import Table
from compress.support.files import write_text
from compress.support.progress import say

COMMANDS = ("eval", "data", "run")
PHOTO_SIZE = (4000, 3000)
PHOTOS = {"train": 8, "val": 4}
REPEATS = 10


def write_set(root: Path, dataset: Dataset, photos: bool, repeats: int) -> Path:
    for split, samples in (("train", dataset.train), ("val", dataset.val)):
        images, labels = root / "images" / split, root / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        chosen = samples[:: len(samples) // PHOTOS[split]][: PHOTOS[split]] if photos else samples
        for number, sample in enumerate(chosen):
            first = images / f"0-{number}.jpg"
            if photos:
                as_photo(sample.path).save(first, quality=90)
            else:
                shutil.copyfile(sample.path, first)
            for repeat in range(repeats):
                if repeat:
                    os.link(first, images / f"{repeat}-{number}.jpg")
                (labels / f"{repeat}-{number}.txt").write_text(label_rows(sample))
    document = {"train": "images/train", "val": "images/val", "names": list(dataset.classes)}
    write_text(root / "data.yaml", yaml.safe_dump(document))
    return root / "data.yaml"


def as_photo(path: Path) -> Image.Image:
    """Enlarged, with a sensor's noise, so that the file is as large as a camera's."""
    pixels = np.asarray(read_image(path).resize(PHOTO_SIZE, Image.Resampling.BILINEAR))
    noise = np.random.default_rng(0).integers(0, 16, (*pixels.shape[:2], 1), dtype=np.uint8)
    return Image.fromarray(np.minimum(pixels, 240) + noise)


def label_rows(sample: Sample) -> str:
    assert isinstance(sample.truth, Boxes)
    boxes = zip(sample.truth.class_ids, sample.truth.corners, strict=True)
    return "".join(f"{i} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n" for i, (x1, y1, x2, y2) in boxes)


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--only", type=click.Choice(COMMANDS), multiple=True, default=COMMANDS)
def main(model: Path, data: Path, only: tuple[str, ...]) -> None:
    dataset = open_dataset(data)
    cases = {
        "The data": (False, 1),
        f"{REPEATS} times the data": (False, REPEATS),
        "12-megapixel photos": (True, 1),
        f"{REPEATS} times the photos": (True, REPEATS),
    }
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        stock = Path(scratch) / "stock"
        compress_command("export", model, "--imgsz", 320, "-o", stock)
        for number, (name, (photos, repeats)) in enumerate(cases.items()):
            file = write_set(Path(scratch) / f"data-{number}", dataset, photos, repeats)
            run_options = ["--imgsz", 320, "--budget", "45s", "--max-drop", 100, "-o", Path(scratch) / f"out-{number}"]
            commands = {
                "eval": ["eval", stock, "--data", file],
                "data": ["data", file],
                "run": ["run", model, "--data", file, *run_options],
            }
            if photos and repeats == 1:
                del commands["run"]  # too few pictures to learn from
            sizes = PHOTOS.values() if photos else (len(dataset.train), len(dataset.val))
            row = [name, " + ".join(f"{size * repeats:,}" for size in sizes)]
            for command in only:
                finished = compress_command(*commands[command]) if command in commands else None
                row.append(f"{finished.peak_mb:.0f} MB" if finished else "")
                say(f"{name}, {command}: {row[-1] or 'not measured'}")
            rows.append(row)
    notes = [
        f"Peak resident memory of each command and its child processes, sampled every {POLL_SECONDS * 1000:.0f} ms.",
        f"Model: {model.name} at 320 px; eval takes its NCNN export, and run has --budget 45s. "
        f"Data: {data.resolve().parent.name}. The photos are its pictures enlarged to 4000x3000, with noise.",
        f"Measured on {open_device(LOCAL, None).environment()['cpu']}.",
    ]
    write_page("memory", "Memory", {"": Table(["Data", "Train + val pictures", *only], rows, notes)})


if __name__ == "__main__":
    main()
