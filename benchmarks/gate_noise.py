"""How often `compress check` raises a false alarm, and how often it catches a 10 % slowdown, on a noisy machine.

    python -m benchmarks.gate_noise MODEL --imgsz 320

The checks run on the first core that this process may use, and a changing load runs on the last.
"""

import multiprocessing
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil

import compress
from benchmarks.commands import write_page
from compress.devices.local import LocalDevice
from compress.formats.exported import PARAM_FILE
from compress.formats.ncnn_param import Layer, format_param, read_param
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.report.table import Table
from compress.support.cores import allowed_cores, pin_to
from compress.support.files import write_text
from compress.support.progress import progress, say

SLOWDOWN = 0.10


def disturb(core: int) -> None:
    """Rest, compute, stream memory or thrash the shared cache, each for a random 20 to 800 ms."""
    pin_to([core])
    dice, parent = random.Random(0), multiprocessing.parent_process()
    small, large = np.ones(4096, np.float32), np.ones(64_000_000, np.uint8)
    scattered = np.random.default_rng(0).integers(0, len(large), 200_000)
    loads = [lambda: time.sleep(0.01), lambda: np.exp(small), large.copy, lambda: large[scattered]]
    while parent and parent.is_alive():
        load, until = dice.choice(loads), time.monotonic() + dice.uniform(0.02, 0.8)
        while time.monotonic() < until:
            load()


def add_idle_layers(source: Path, target: Path, pairs: int) -> None:
    """Negate the first convolution's output an even number of times. Only the latency changes."""
    shutil.copytree(source, target, dirs_exist_ok=True)
    layers = read_param(source / PARAM_FILE)
    index, first = next((index, layer) for index, layer in enumerate(layers) if layer.type == "Convolution")
    blobs = [*(f"negated_{step}" for step in range(2 * pairs)), first.outputs[0]]
    extra = [Layer("UnaryOp", f"negate_{i}", (blobs[i],), (blobs[i + 1],), {0: "1"}) for i in range(2 * pairs)]
    layers[index : index + 1] = [replace(first, outputs=(blobs[0],)), *extra]
    write_text(target / PARAM_FILE, format_param(layers))


def true_slowdown(old: Path, new: Path, repeats: int) -> list[float]:
    """In fresh processes each time."""
    models, found = [open_model(folder, LoadOptions()) for folder in (old, new)], []
    for _ in range(repeats):
        with LocalDevice(1).line_up(models) as lineup:
            rounds = [lineup.short_round() for _ in range(50)]
        found.append(statistics.median(after / before for before, after in rounds) - 1)
    return found


def make_slower(old: Path, new: Path) -> int:
    pairs = 40
    for repeats in (1, 3):
        add_idle_layers(old, new, pairs)
        pairs = max(1, round(pairs * SLOWDOWN / max(0.01, statistics.mean(true_slowdown(old, new, repeats)))))
    add_idle_layers(old, new, pairs)
    return pairs


def run_checks(label: str, count: int, model: Path, **arguments: Any) -> tuple[list[str], int]:
    """A row of the table, and how many checks failed."""
    statuses, changes, failed, started = Counter[str](), [], 0, time.monotonic()
    for _ in progress(range(count), label):
        result = compress.check(model, **arguments)
        latency = next(finding for finding in result["findings"] if finding["metric"] == "latency_ms")
        statuses[latency["status"]] += 1
        changes.append(latency["change"])
        failed += not result["passed"]
    figures = [count, failed, *(statuses[status] for status in ("regressed", "inconclusive", "ok"))]
    spread = f"{min(changes):+.1%} / {statistics.median(changes):+.1%} / {max(changes):+.1%}"
    return [label, *map(str, figures), spread, f"{(time.monotonic() - started) / count:.1f}"], failed


def command_seconds(*arguments: object, status: int) -> float:
    started = time.monotonic()
    result = subprocess.run([sys.executable, "-m", "compress", "check", *map(str, arguments)], capture_output=True)
    if result.returncode != status:
        say(f"The timed command gave status {result.returncode}, not {status}: {result.stderr.decode()}")
    return time.monotonic() - started


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--imgsz", help="For a checkpoint; an output folder keeps its own.")
@click.option("--data", help="Also time a whole check with accuracy.")
@click.option("--checks", type=click.IntRange(1), default=100, show_default=True)
@click.option("--all-cores", is_flag=True, help="Check with the default threads, on the load's core too.")
def main(model: Path, imgsz: str | None, data: str | None, checks: int, all_cores: bool) -> None:
    cores = allowed_cores()
    with tempfile.TemporaryDirectory() as scratch:
        old, same, slower, baseline = (Path(scratch) / name for name in ("old", "same", "slower", "baseline.json"))
        if model.is_dir():
            shutil.copytree(model, old)
        else:
            compress.export(model, old, imgsz=imgsz)
        shutil.copytree(old, same)
        own_cores = cores if all_cores else cores[:1]
        pin_to(own_cores)
        pairs = make_slower(old, slower)
        truth = true_slowdown(old, slower, 5)
        recorded = compress.check(old, baseline, update=True, data=data)

        load = multiprocessing.get_context("spawn").Process(target=disturb, args=(cores[-1],), daemon=True)
        load.start()
        started = time.monotonic()
        unchanged, false_alarms = run_checks("Unchanged, against the old model", checks, same, against=old)
        slowed, caught = run_checks("Slower, against the old model", checks, slower, against=old)
        stored, _ = run_checks("Unchanged, against a baseline", max(1, checks // 5), same, baseline=baseline)
        busy = sum(psutil.Process(load.pid).cpu_times()[:2]) / (time.monotonic() - started)
        both = ["--baseline", baseline, "--against", old]
        commands = {"unchanged": command_seconds(same, *both, status=0)}
        commands["slower"] = command_seconds(slower, *both, status=1)
        if data:
            commands["unchanged, with --data"] = command_seconds(same, *both, "--data", data, status=0)
        load.terminate()

    environment = recorded["environment"]
    latency_ms = next(finding["value"] for finding in recorded["findings"] if finding["metric"] == "latency_ms")
    met = false_alarms <= 0.01 * checks and caught >= 0.95 * checks and max(commands.values()) < 10
    met &= abs(statistics.mean(truth) - SLOWDOWN) <= 0.02
    headers = ["Case", "Checks", "Failed", "Regressed", "Inconclusive", "OK", "Change: min / median / max", "s each"]
    notes = [
        "Failed counts whole checks. The columns after it are the latency verdicts, at the default tolerance of 5 %.",
        f"Model: {model.name}, {latency_ms:.1f} ms on {environment['threads']} thread(s) of {environment['cpu']}, "
        f"NCNN {environment['ncnn']}.",
        f"The slower model has {2 * pairs} more element-wise layers, and the same outputs, parameters and FLOPs. "
        f"Without the load it was {statistics.mean(truth):.1%} slower "
        f"({min(truth):.1%} to {max(truth):.1%} in {len(truth)} measurements).",
        f"The checks ran on core {', '.join(map(str, own_cores))}. "
        f"The load ran on core {cores[-1]} and was busy {busy:.0%} of the time: "
        "rest, arithmetic, memory copies and scattered reads, changing every 20 to 800 ms.",
        "One whole command with --baseline and --against, under the load: "
        + "; ".join(f"{name} {seconds:.1f} s" for name, seconds in commands.items())
        + ".",
        "Targets (at most 1 % false alarms, a slowdown of 8 to 12 % caught at least 95 % of the time, under 10 s): "
        + ("met." if met else "missed."),
    ]
    write_page("gate_noise", "The gate on a noisy machine", {"": Table(headers, [unchanged, slowed, stored], notes)})
    sys.exit(not met)


if __name__ == "__main__":
    main()
