"""`train` beside PyPI's yolov5 trainer: from coco-yolov5n.pt, on rice-disease at 320 px.

    python -m benchmarks.trainer [--epochs 45] [--peer-epochs 4]

Exits 1 if a target is missed. Both rates count augmentation and leave out scoring and the first epoch.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_start_method
from pathlib import Path
from unittest.mock import MagicMock, patch

import click
import yaml

from benchmarks.commands import ASSETS, compress_command, write_page
from compress.devices.local import LocalDevice
from compress.report.table import Table
from compress.support.cores import allowed_cores

CHECKPOINT, DATA = ASSETS / "checkpoints" / "coco-yolov5n.pt", ASSETS / "data" / "rice-disease"
SIZE, BATCH, TARGET_MAP50 = 320, 16, 48.0


class Timed(Exception):
    """Ends the peer's run once it is timed."""


def peer_rates(folder, epochs, threads, workers):
    """Pictures a second in each epoch of yolov5's own trainer, with its pictures cached in memory."""
    os.environ.update(YOLOv5_AUTOINSTALL="false", YOLOV5_CONFIG_DIR=str(folder), TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    set_start_method(None, force=True)  # its loaders would inherit "spawn", which is not what its users get
    sys.modules["yolov5.utils.roboflow"] = MagicMock()
    import torch
    import yolov5.train as peer

    from tests.oracles.upstream import load_checkpoint

    load_checkpoint(CHECKPOINT)  # makes the classes in its pickle importable
    torch.set_num_threads(threads)
    data = shutil.copytree(DATA, folder / "data", copy_function=shutil.copyfile)  # the trainer writes beside the labels
    for each in (data, *data.rglob("*/")):
        each.chmod(0o755)
    described = yaml.safe_load((data / "data.yaml").read_text()) | {"path": str(data)}
    (data / "data.yaml").write_text(yaml.safe_dump(described))
    pictures, starts, rates = len(list((data / described["train"]).iterdir())), [], []

    def end_epoch(epoch):
        rates.append(pictures / (time.monotonic() - starts[-1]))
        if len(rates) == epochs:
            raise Timed

    callbacks = peer.Callbacks()
    callbacks.register_action("on_train_epoch_start", callback=lambda: starts.append(time.monotonic()))
    callbacks.register_action("on_train_epoch_end", callback=end_epoch)
    with patch.object(sys, "argv", ["train", "--cache", "--nosave", "--noplots"]):
        options = peer.parse_opt()
    vars(options).update(weights=str(CHECKPOINT), data=str(data / "data.yaml"), save_dir=str(folder / "run"))
    vars(options).update(imgsz=SIZE, batch_size=BATCH, epochs=45, workers=workers, hyp=str(options.hyp))
    # These would go online: for a font, for the weights, for a test picture, and to logging services.
    with (
        patch("yolov5.utils.general.check_font"),
        patch.object(peer.validate, "run", return_value=((0,) * 7, (), (), None)),  # not timed, and needs NumPy 1
        patch.multiple(peer, attempt_download=str, attempt_download_from_hub=lambda *_, **__: None),
        patch.multiple(peer, check_amp=lambda _: torch.cuda.is_available(), Loggers=MagicMock(), methods=lambda _: []),
    ):
        try:
            peer.train(options.hyp, options, torch.device("cuda" if torch.cuda.is_available() else "cpu"), callbacks)
        except Timed:
            return rates
    raise click.ClickException("the peer ended before it was timed")


def peer_rate(epochs, threads, workers):
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as process:
        return statistics.median(process.submit(peer_rates, Path(scratch), epochs, threads, workers).result()[1:])


@click.command()
@click.option("--epochs", type=click.IntRange(2), default=45)
@click.option("--peer-epochs", type=click.IntRange(2, 45), default=4)
@click.option("--seed", default=0)
def main(epochs, peer_epochs, seed):
    threads = len(allowed_cores())
    peers = {workers: peer_rate(peer_epochs, threads, workers) for workers in (threads, 0)}
    with tempfile.TemporaryDirectory() as scratch:
        settings = ["--imgsz", SIZE, "--batch", BATCH, "--epochs", epochs, "--seed", seed, "--threads", threads]
        finished = compress_command("train", CHECKPOINT, "--data", DATA, "-o", scratch, *settings, "--json")
    result = json.loads(finished.output)
    rate = statistics.median(epoch["pictures"] / epoch["seconds"] for epoch in result["history"][1:])
    met = 100 * result["map50"] >= TARGET_MAP50 and rate >= max(peers.values())
    rows = [
        ["compress train", str(epochs), f"{rate:.1f}", *(f"{100 * result[key]:.1f}" for key in ("map50", "map50_95"))],
        *([f"yolov5 7.0.14, --workers {n}", str(peer_epochs), f"{r:.1f}", "", ""] for n, r in peers.items()),
    ]
    notes = [
        f"Target: {TARGET_MAP50:g} mAP50, at no fewer pictures a second than the peer. {'Met' if met else 'Missed'}.",
        "The peer is only timed here. Its 45 epochs made rice-yolov5n.pt, which scores 49.8 mAP50.",
        f"The whole command took {finished.seconds / 60:.1f} minutes and at most {finished.peak_mb:,.0f} MB.",
        f"Measured on {LocalDevice().environment()['cpu']}, with --threads {threads}.",
    ]
    table = Table(["Trainer", "Epochs", "Pictures a second", "mAP50", "mAP50-95"], rows, notes)
    write_page("trainer", "Training beside yolov5", {"": table})
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
