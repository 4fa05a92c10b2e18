"""`run` beside the stock export and the peer.

\b
    python -m benchmarks.targets rice|resize|resnet18|person|coco --work DIR [--minutes 30] [--only RUN]

Makes each run that DIR does not hold yet, on the cores that this process may use, then times all files in turns and
writes the page. With --only it makes that one run, so that several can share a machine. Exits 1 if a target is missed.
"""

import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure

import compress
from benchmarks.commands import ASSETS, ROOT, compress_command, write_page
from benchmarks.stock import ROUNDS, race, resnet18_kept_to, stock_export, yolov5_with_decoding
from compress.data import open_dataset
from compress.devices.local import LocalDevice
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.report.efficiency import METRIC_NAMES, points
from compress.report.stages import candidate_table, changes_table
from compress.report.table import Table
from compress.support.cores import allowed_cores
from compress.support.files import write_text

BOUND, OVER_PEER, THREADS = 1.0, 2.0, (1, 2)
RICE, COCO = ASSETS / "checkpoints/rice-yolov5n.pt", ASSETS / "checkpoints/coco-yolov5n.pt"
IMAGENETTE, COCO_VAL = ASSETS / "data/imagenette", ASSETS / "data/coco-val/data.yaml"
RICE_DATA = ASSETS / "data/rice-disease/data.yaml"
UNLABELLED = ("--imgsz", 320, "--images", ASSETS / "data/coco-unlabelled")


@dataclass(frozen=True)
class Case:
    title: str
    model: object
    data: Path
    options: tuple
    side: int
    stock: Callable
    target: float  # the least median speed-up
    seeds: int = 1
    peer_ratios: tuple = ()  # of the FLOPs

    @property
    def runs(self):
        return [f"seed{seed}" for seed in range(self.seeds)]


CASES = {
    "rice": Case(
        "rice-yolov5n.pt at 320 px",
        RICE,
        RICE_DATA,
        ("--imgsz", 320),
        320,
        lambda: yolov5_with_decoding(RICE),
        4,
        seeds=3,
        peer_ratios=(0.6, 0.35),
    ),
    "resize": Case(
        "rice-yolov5n.pt from 320 px, with --allow-resize",
        RICE,
        RICE_DATA,
        ("--imgsz", 320, "--allow-resize"),
        320,
        lambda: yolov5_with_decoding(RICE),
        6,
    ),
    "resnet18": Case(
        "timm's ResNet-18, kept to Imagenette's ten classes",
        "timm:resnet18.a1_in1k",
        IMAGENETTE,
        ("--keep-classes", "data"),
        224,
        lambda: resnet18_kept_to(open_dataset(IMAGENETTE).classes),
        4,
        peer_ratios=(0.75,),
    ),
    "person": Case(
        "coco-yolov5n.pt at 320 px, kept to people",
        COCO,
        COCO_VAL,
        (*UNLABELLED, "--keep-classes", "person"),
        320,
        lambda: yolov5_with_decoding(COCO, first_classes=1),
        2,
    ),
    "coco": Case(
        "coco-yolov5n.pt at 320 px, all 80 classes",
        COCO,
        COCO_VAL,
        UNLABELLED,
        320,
        lambda: yolov5_with_decoding(COCO),
        1.3,
    ),
}


@dataclass
class Entry:
    name: str
    file: object
    accuracy: dict
    effort: str = ""
    ms: tuple = ()


def make(name, case, run, work, minutes):
    folder, cores = work / run, len(allowed_cores())
    if run.startswith("peer"):
        options = ["--flops-ratio", run.removeprefix("peer"), "--cpu-seconds", 60 * minutes * cores, "--keep", folder]
        subprocess.run([sys.executable, "-m", "benchmarks.peer", name, *map(str, options)], check=True, cwd=ROOT)
        facts = {"core_minutes": minutes * cores}
    else:
        options = [*case.options, "--seed", run.removeprefix("seed"), "--budget", f"{minutes}m", "-o", folder]
        finished = compress_command("run", case.model, "--data", case.data, *options, allowed=(0, 1))
        seconds = json.loads((folder / "report.json").read_text())["seconds"]  # with those of a resumed run
        facts = {"core_minutes": seconds / 60 * cores, "peak_mb": finished.peak_mb}
    write_text(work / f"{run}.json", json.dumps(facts))


def entries_of(run, case, work):
    """What the run handed over, and then a winner that was vetoed."""
    folder, effort = work / run, f"{json.loads((work / f'{run}.json').read_text())['core_minutes']:.0f}"
    if run.startswith("peer"):
        file = open_model(folder / "stock.ncnn.param", LoadOptions(imgsz=case.side))
        return [Entry(run, file, json.loads((folder / "result.json").read_text())["accuracy"], effort)]
    report = json.loads((folder / "report.json").read_text())
    scores = {each["role"]: each["accuracy"] for each in report["candidates"]}
    scores["original"], delivered = report["stages"][0]["accuracy"], report["delivered"]
    entries = [Entry(f"{run}: {delivered}", open_model(folder, LoadOptions()), scores[delivered], effort)]
    if (folder / "rejected").exists():
        file = open_model(folder / "rejected", LoadOptions())
        entries.append(Entry(f"vetoed winner of {run}", file, scores["winner"]))
    for row in (row for row in report["stages"] if row["stage"] == "resized"):
        compress.export(case.model, work / "resized", imgsz=tuple(report["input"]))
        entries.append(Entry(row["note"], open_model(work / "resized", LoadOptions()), row["accuracy"]))
    return entries


def is_within_bound(entry, stock):
    return all(round(100 * (score - entry.accuracy[key]), 6) <= BOUND for key, score in stock.accuracy.items())


def verdicts(case, stock, entries):
    median_ms = np.median([each.ms for each in entries if each.name.startswith("seed")], axis=0)
    lines = [("seed, over stock", case.target, stock.ms / median_ms)]
    if case.peer_ratios:
        passing = [each for each in entries if each.name.startswith("peer") and is_within_bound(each, stock)]
        peer = min([stock, *passing], key=lambda each: each.ms[0])
        lines.append((f"seed, over the peer's best within the bound ({peer.name})", OVER_PEER, peer.ms / median_ms))
    return [
        [name, f"{least:g}x", *(f"{gain:.2f}x {'met' if gain >= least else 'MISSED'}" for gain in gains)]
        for name, least, gains in lines
    ]


def plot(path, case, stock, entries):
    metric = next(iter(stock.accuracy))
    figure = Figure((6.4, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    curves = {
        "compress run": [each for each in entries if "seed" in each.name],
        "Torch-Pruning, fine-tuned": [each for each in entries if each.name.startswith("peer")],
    }
    for label, own in curves.items():
        spots = sorted((each.ms[0], 100 * each.accuracy[metric]) for each in [stock, *own])
        if own:
            axes.plot(*zip(*spots, strict=True), "o-", lw=1, label=label)
    axes.plot(stock.ms[0], 100 * stock.accuracy[metric], "ks", label="Stock export")
    axes.axhline(100 * stock.accuracy[metric] - BOUND, color="grey", ls=":", label="One point lost")
    axes.set(xlabel="NCNN latency on one thread, ms", ylabel=METRIC_NAMES[metric], xlim=(0, None), title=case.title)
    axes.legend(frameon=False, fontsize=8)
    figure.savefig(path, metadata={"Software": None})


def write_results(name, case, runs, work, machine):
    reports = {run: json.loads((work / run / "report.json").read_text()) for run in case.runs}
    shutil.rmtree(work / "stock", ignore_errors=True)
    file = stock_export(case.stock(), case.side, work / "stock")
    stock = Entry("stock export", file, reports["seed0"]["stages"][0]["accuracy"])
    entries = [entry for run in runs for entry in entries_of(run, case, work)]
    everyone = [stock, *entries]
    times = [np.median(race([each.file for each in everyone], case.data, threads), axis=0) for threads in THREADS]
    for entry, ms in zip(everyone, np.transpose(times), strict=True):
        entry.ms = ms
    rows = [
        [
            each.name,
            each.effort,
            f"{each.file.size_mb:.2f}",
            *(f"{ms:.2f} ({theirs / ms:.2f}x)" for ms, theirs in zip(each.ms, stock.ms, strict=True)),
            *(points(each.accuracy[key]) for key in stock.accuracy),
            "yes" if is_within_bound(each, stock) else "no",
        ]
        for each in everyone
    ]
    headers = ["Model", "Core minutes", "MB", "ms, 1 thread", "ms, 2 threads", *map(METRIC_NAMES.get, stock.accuracy)]
    errors = [abs(each["predicted_ms"] / each["latency_ms"] - 1) for r in reports.values() for each in r["candidates"]]
    peak = max(json.loads((work / f"{run}.json").read_text())["peak_mb"] for run in case.runs)
    notes = [
        f"Measured on {LocalDevice().environment()['cpu']}, in {ROUNDS} interleaved rounds. The targets allow 60 core "
        f"minutes. The searches steered by {reports['seed0']['environment']['threads']}-thread latency, and took at "
        f"most {peak / 1e3:.1f} GB. The stock export's accuracy is the checkpoint's.",
        *["A peer's number is the share of the FLOPs that it keeps."] * bool(case.peer_ratios),
        f"Predicted latency of {len(errors)} candidates: off by a median of {points(statistics.median(errors))} %; "
        f"{sum(error <= 0.1 for error in errors)} were within 10 %.",
    ]
    goals = Table(["Median speed-up", "Target", "1 thread", "2 threads"], verdicts(case, stock, entries))
    sections = {"": goals, "Models": Table([*headers, "Within the bound"], rows, notes)}
    sections |= {"The search of seed0": candidate_table(reports["seed0"]), "Its edits": changes_table(reports["seed0"])}
    page = write_page("targets", case.title, sections, name, machine)
    if case.peer_ratios:
        plot(page.with_suffix(".png"), case, stock, entries)
    return not any("MISSED" in cell for row in goals.rows for cell in row)


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(CASES)))
@click.option("--work", type=click.Path(file_okay=False, path_type=Path, resolve_path=True), required=True)
@click.option("--minutes", type=click.FloatRange(1), default=30, help="For each run.")
@click.option("--only", metavar="RUN", help="Such as seed1 or peer0.6.")
@click.option("--machine", default="", metavar="NAME", help="Gives this processor a page of its own.")
def main(name, work, minutes, only, machine):
    case = CASES[name]
    runs = [*case.runs, *(f"peer{ratio}" for ratio in case.peer_ratios)]
    if only and only not in runs:
        raise click.BadParameter(f"expected one of {', '.join(runs)}", param_hint="--only")
    work.mkdir(parents=True, exist_ok=True)
    for run in [only] if only else runs:
        if not (work / f"{run}.json").exists():
            make(name, case, run, work, minutes)
    sys.exit(not (only or write_results(name, case, runs, work, machine)))


if __name__ == "__main__":
    main()
