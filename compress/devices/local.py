"""Timing on this machine: a fresh process for each model, taking turns so that noise falls on all alike."""

import platform
import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from compress.data.synthetic import sample_frame
from compress.devices.measurement import Measurement
from compress.loaders.options import AnyModel
from compress.model.model import Model
from compress.runtimes import Runtime, default_threads, runtime_name, start_runtime
from compress.support.child import Child
from compress.support.progress import progress
from compress.tasks.preprocess import prepare

ROUNDS = 8
# NCNN's threads spin for 20 ms after their last work, which would slow the next model's turn.
_SPIN_DOWN_SECONDS = 0.025


class LocalDevice:
    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or default_threads()

    def environment(self) -> dict[str, Any]:
        return {
            "device": "local",
            "cpu": _cpu_name(),
            "cores": psutil.cpu_count(),
            "threads": self.threads,
            "system": f"{platform.system()} {platform.machine()}",
            "ncnn": version("ncnn"),
        }

    def start_runtime(self, model: AnyModel) -> Runtime:
        return start_runtime(model, self.threads)

    def measure(
        self, models: Sequence[AnyModel], seconds: float = 1.0, pictures: Sequence[Path] = ()
    ) -> list[Measurement]:
        """Time each model for about `seconds`. Decoding is timed on `pictures`, or on a made-up frame."""
        frame = sample_frame()
        with ExitStack() as stack:
            children = []
            for model in models:
                child = stack.enter_context(Child(runtime_name(model), allow_torch=isinstance(model, Model)))
                child.hold("compress.devices.stopwatch:Stopwatch", model, self.threads, prepare(frame, model.spec)[0])
                children.append(child)
            samples: list[list[float]] = [[] for _ in models]
            cpu_seconds = [0.0 for _ in models]
            for _ in progress(range(ROUNDS), "Timing"):
                for index, child in enumerate(children):
                    time.sleep(_SPIN_DOWN_SECONDS if self.threads > 1 and len(models) > 1 else 0)
                    turn, cpu = child.call("time_network", seconds / ROUNDS, 2)
                    samples[index] += turn
                    cpu_seconds[index] += cpu
            measurements = []
            for child, times, cpu in zip(children, samples, cpu_seconds, strict=True):
                load_ms, ram_mb = child.call("load_and_ram")
                preprocess_ms, decode_ms = child.call("time_frames", list(pictures))
                cpu_percent = 100 * cpu * 1e3 / sum(times)
                measurements.append(Measurement(tuple(times), preprocess_ms, decode_ms, load_ms, cpu_percent, ram_mb))
        return measurements


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
