"""Wall time of every command and of its Python call, with `export` and `eval` beside Ultralytics'.

    python -m benchmarks.command_times [SECTION]

Without SECTION it runs all but predict_many. Exits 1 if a target is missed.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import click
import yaml

from benchmarks.commands import ASSETS, write_page
from benchmarks.memory import label_rows
from compress.data import open_dataset
from compress.data.dataset import Boxes
from compress.data.images import find_images, read_image
from compress.devices.local import LocalDevice
from compress.formats.manifest import MAX_DETECTIONS, NMS_IOU
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.report.table import Table
from compress.runtimes.evaluation import EVAL_CONFIDENCE
from compress.support.progress import say
from compress.tasks import task_for
from compress.tasks.preprocess import prepare
from tests.oracles import _run_upstream, releases
from tests.oracles.families import Family

SIDE = 320
HELP_SECONDS, HELP_RUNS = 0.15, 9
SHARE_OF_ULTRALYTICS = 0.5
TRAIN_PICTURES = 100
SMALL, PLATES, LARGE = "coco-yolov5n", "plate-yolov8n-dw", "yolov5lu"
# Ultralytics' own YOLOv5l, as it cannot read the yolov5 package's checkpoints.
LARGE_FAMILY = Family(releases.ULTRALYTICS, "yolov5.yaml", (1.0, 1.0, 1024), classes=80)
PYTHON_NAMES = {"eval": "evaluate", "data": "audit"}

# The command line as it is, with a stopwatch round the Python call that it makes. One run gives both times.
COMPRESS = """
import pathlib, sys, time
import compress, compress.cli

def timed(*arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    pathlib.Path("call_seconds").write_text(str(time.perf_counter() - start))
    return result

call = getattr(compress, sys.argv[1])
setattr(compress, sys.argv[1], timed)
compress.cli.main(sys.argv[2:])
"""
ULTRALYTICS = """
import json, pathlib, sys, time

def stay_offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("the benchmark runs offline")

sys.addaudithook(stay_offline)
from ultralytics import YOLO

start = time.perf_counter()
getattr(YOLO(sys.argv[2], task="detect"), sys.argv[1])(**json.loads(sys.argv[3]))
pathlib.Path("call_seconds").write_text(str(time.perf_counter() - start))
"""


@dataclass(frozen=True)
class Timed:
    command: float  # seconds, from the start of the process to its end
    call: float  # without the start and the imports before the call
    output: str

    def cells(self):
        return [f"{self.command:.2f}", f"{self.call:.2f}"]


class Workshop:
    """Makes each input and runs each command once, however many sections ask for it."""

    def __init__(self, folder, few, many):
        self.folder, self.few, self.many = folder, few, many
        self.coco = open_dataset(ASSETS / "data/coco-val/data.yaml")
        self.missed = False
        self.data, self.checkpoint, self._run = cache(self._data), cache(self._checkpoint), cache(self._run)
        (folder / "Ultralytics").mkdir()
        (folder / "Ultralytics/Arial.ttf").touch()  # it would fetch this font, which only its plots use

    def compress(self, command, *arguments):
        return self._run(COMPRESS, PYTHON_NAMES.get(command, command), command, *arguments, "--json")

    def ultralytics(self, method, model, **options):
        return self._run(ULTRALYTICS, method, model, json.dumps({"imgsz": SIDE, "device": "cpu", **options}))

    def export(self, name, layout="raw"):
        folder = self.folder / f"{name}-{layout}_ncnn_model"
        names = ["--class-names", ",".join(self.coco.classes)] if name == LARGE else []
        options = ["--imgsz", SIDE, "--layout", layout, *names, "-o", folder]
        return self.compress("export", self.checkpoint(name), *options), folder

    def ultralytics_export(self, name):
        timed = self.ultralytics("export", self.checkpoint(name), format="ncnn", quantize=16)
        return timed, self.folder / f"{name}_ncnn_model"

    def evaluate(self, model, count):
        timed = self.compress("eval", model, "--data", self.data(count))
        if (scored := json.loads(timed.output)["images"]) != count:
            raise click.ClickException(f"eval scored {scored} of {count} pictures")
        return timed

    def validate(self, model, count):
        like_ours = {"conf": EVAL_CONFIDENCE, "iou": NMS_IOU, "max_det": MAX_DETECTIONS, "plots": False}
        return self.ultralytics("val", model, data=str(self.data(count)), project=str(self.folder), **like_ours)

    def predict(self, model, count):
        drawn = self.folder / f"drawn-{model.name}-{count}"
        return self.compress("predict", model, self.data(count).parent / "images/val", "-o", drawn)

    def verdict(self, met):
        self.missed |= not met
        return "met" if met else "MISSED"

    def _run(self, script, *arguments):
        offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(self.folder)}
        command, start = [sys.executable, "-c", script, *map(str, arguments)], time.perf_counter()
        finished = subprocess.run(command, cwd=self.folder, env=os.environ | offline, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if finished.returncode:
            raise click.ClickException(f"{arguments[0]} failed:\n{finished.stdout[-2000:]}{finished.stderr[-2000:]}")
        say(f"{'compress' if script == COMPRESS else 'Ultralytics'} {arguments[0]}: {seconds:.1f} s")
        return Timed(seconds, float((self.folder / "call_seconds").read_text()), finished.stdout)

    def _checkpoint(self, name):
        path = self.folder / f"{name}.pt"
        if name == LARGE:
            _run_upstream([(LARGE_FAMILY, path, path.with_suffix(".out"))], [], self.folder)
        else:  # Ultralytics exports beside the checkpoint
            shutil.copyfile(ASSETS / "checkpoints" / path.name, path)
        return path

    def _data(self, count):
        """`count` validation pictures, each a different crop of one of COCO's, and a few to train on."""
        root, chance = self.folder / f"data-{count}", random.Random(0)
        for part in ("images/train", "images/val", "labels/val"):
            (root / part).mkdir(parents=True)
        for path in find_images(ASSETS / "data/coco-unlabelled")[:TRAIN_PICTURES]:
            shutil.copyfile(path, root / "images/train" / path.name)
        opened = cache(read_image)
        for number, sample in enumerate(islice(cycle(self.coco.val or self.coco.train), count)):
            image, boxes = random_crop(opened(sample.path), sample.truth, chance)
            image.save(root / f"images/val/{number}.jpg", quality=85)
            (root / f"labels/val/{number}.txt").write_text(label_rows(replace(sample, truth=boxes)))
        splits = {"path": str(root), "train": "images/train", "val": "images/val"}
        (root / "data.yaml").write_text(yaml.safe_dump({**splits, "names": list(self.coco.classes)}))
        return root / "data.yaml"


def random_crop(image, boxes, chance):
    left, top, right, bottom = (chance.randrange(side // 10) for side in image.size * 2)
    crop = image.crop((left, top, image.width - right, image.height - bottom))
    corners = ((boxes.corners * (image.size * 2) - (left, top) * 2) / (crop.size * 2)).clip(0, 1)
    visible = (corners[:, 2:] - corners[:, :2] > 0.01).all(1)
    return crop, Boxes.of(corners[visible].round(5), boxes.class_ids[visible])


def times_table(rows, notes=()):
    cells = [[*labels, *timed.cells()] for *labels, timed in rows]
    return Table(["Command", "Input", "Command s", "Python call s"], cells, notes, text_columns=2)


def beside_table(shop, rows, notes):
    headers = ["Input", "Command s", "Call s", "Ultralytics s", "Its call s", "Ratio", "Of calls", "Ratio at most 0.5"]
    cells = []
    for label, ours, theirs in rows:
        ratio = ours.command / theirs.command
        ratios = [f"{ratio:.2f}", f"{ours.call / theirs.call:.2f}"]
        cells.append([label, *ours.cells(), *theirs.cells(), *ratios, shop.verdict(ratio <= SHARE_OF_ULTRALYTICS)])
    return Table(headers, cells, notes)


def help_section(shop):
    """`--help`"""

    def once():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "compress", "--help"], capture_output=True, check=True)
        return time.perf_counter() - start

    seconds = statistics.median(once() for _ in range(HELP_RUNS))
    row = [f"{seconds:.3f}", f"{HELP_SECONDS}", shop.verdict(seconds <= HELP_SECONDS)]
    return Table([f"Median of {HELP_RUNS} runs, s", "Target", ""], [row], text_columns=0)


def commands_section(shop):
    """Every command"""
    rows, pictures = [], f"{shop.few:,} pictures"
    for name in (SMALL, LARGE):
        exporting, model = shop.export(name)
        rows += [
            ("info", f"{name}.pt", shop.compress("info", shop.checkpoint(name), "--imgsz", SIDE)),
            ("export", f"{name}.pt", exporting),
            ("eval", f"{name}, {pictures}", shop.evaluate(model, shop.few)),
            ("predict", f"{name}, {pictures}", shop.predict(model, shop.few)),
            ("bench", name, shop.compress("bench", model)),
            ("check --update", name, shop.compress("check", model, "--baseline", f"{name}.json", "--update")),
        ]
    rows.append(("data", pictures, shop.compress("data", shop.data(shop.few))))
    note = (
        f"One run each, at {SIDE} px. The Python call is timed inside the command, after its function is imported. "
        f"A model without .pt is its NCNN export. {LARGE} is Ultralytics' YOLOv5l with random weights."
    )
    return times_table(rows, [note])


def export_section(shop):
    """`export` beside Ultralytics' NCNN export"""
    rows = [(f"{name}.pt", shop.export(name)[0], shop.ultralytics_export(name)[0]) for name in (PLATES, LARGE)]
    return beside_table(shop, rows, ["Both write FP16. Ours also writes ONNX, and checks each file."])


def eval_section(shop):
    """`eval` beside Ultralytics' validation"""
    small = shop.export(SMALL, "ultralytics")[1]
    pairs = {SMALL: (small, small), LARGE: (shop.export(LARGE)[1], shop.ultralytics_export(LARGE)[1])}
    rows = [
        (f"{name}, {shop.few:,} pictures", shop.evaluate(ours, shop.few), shop.validate(theirs, shop.few))
        for name, (ours, theirs) in pairs.items()
    ]
    note = (
        f"For {SMALL} both read the same NCNN files, from export --layout ultralytics. For {LARGE} each reads its own "
        "export. Ultralytics gets our thresholds and draws no plots."
    )
    return beside_table(shop, rows, [note])


def eval_many_section(shop):
    """`eval` on many pictures"""
    model = shop.export(SMALL, "ultralytics")[1]
    row = (f"{SMALL}, {shop.many:,} pictures", shop.evaluate(model, shop.many), shop.validate(model, shop.many))
    return beside_table(shop, [row], ["Both read the same NCNN files."])


def data_many_section(shop):
    """`data` on many pictures"""
    return times_table([("data", f"{shop.many:,} pictures", shop.compress("data", shop.data(shop.many)))])


def predict_many_section(shop):
    """`predict` on many pictures"""
    timed = shop.predict(shop.export(SMALL)[1], shop.many)
    return times_table([("predict", f"{SMALL}, {shop.many:,} pictures", timed)])


def profile_section(shop):
    """The work in `eval`"""
    model, device, seconds = open_model(shop.export(SMALL)[1], LoadOptions()), LocalDevice(), Counter()

    def timed(stage, function, *arguments):
        start = time.perf_counter()
        result = function(*arguments)
        seconds[stage] += time.perf_counter() - start
        return result

    samples = timed("Reading the labels", open_dataset, shop.data(shop.few)).val
    runtime, task = device.start_runtime(model), task_for(model.spec)
    scorer = task.scorer(range(len(model.spec.classes)))
    for sample in samples:
        image = timed("Decoding pictures", read_image, sample.path)
        pixels, placement = timed("Preprocessing", prepare, image, model.spec)
        outputs = timed("NCNN", runtime, pixels)
        boxes = timed("Decoding boxes, NMS", task.decode, outputs, placement, EVAL_CONFIDENCE)
        timed("Scoring", scorer.add, boxes, sample.truth)
    timed("Scoring", scorer.result)
    rows = [
        [stage, f"{1e3 * spent / len(samples):.2f}", f"{100 * spent / seconds.total():.0f} %"]
        for stage, spent in seconds.items()
    ]
    note = f"{SMALL} on {len(samples):,} pictures, one stage after another, with NCNN threads: {device.threads}."
    return Table(["Stage", "ms a picture", "Share"], rows, [note])


SECTIONS = {
    "help": help_section,
    "commands": commands_section,
    "export": export_section,
    "eval": eval_section,
    "eval_many": eval_many_section,
    "data_many": data_many_section,
    "predict_many": predict_many_section,
    "profile": profile_section,
}


@click.command(help=__doc__)
@click.argument("section", type=click.Choice(list(SECTIONS)), required=False)
@click.option("--few", type=click.IntRange(1), default=100, show_default=True, help="Pictures in the small set.")
@click.option("--many", type=click.IntRange(1), default=10_000, show_default=True, help="Pictures in the large set.")
def main(section, few, many):
    chosen = [section] if section else [name for name in SECTIONS if name != "predict_many"]
    with tempfile.TemporaryDirectory() as scratch:
        shop = Workshop(Path(scratch), few, many)
        tables = {SECTIONS[name].__doc__: SECTIONS[name](shop) for name in chosen}
    machine = LocalDevice().environment()
    write_page("command_times", f"Command times on {machine['cpu']}, {machine['cores']} cores", tables, section or "")
    sys.exit(shop.missed)


if __name__ == "__main__":
    main()
