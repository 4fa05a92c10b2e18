"""Timing on this machine: a fresh process for each model, taking turns so that noise falls on all alike."""

import math
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from compress.data.synthetic import sample_frame
from compress.devices.measurement import Measurement
from compress.devices.stopwatch import Turn
from compress.loaders.options import AnyModel
from compress.runtimes import Runtime, default_threads, runtime_libraries, runtime_name, start_runtime
from compress.support.child import Child
from compress.support.cores import choose_cores
from compress.support.progress import progress
from compress.tasks.preprocess import prepare

ROUNDS = 8
_SHORT_TURN_MS = 10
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
        with self.line_up(models) as lineup:
            rounds = [lineup.timed_round(seconds / ROUNDS) for _ in progress(range(ROUNDS), "Timing")]
            return [
                _measurement(child, turns, pictures)
                for child, turns in zip(lineup.children, zip(*rounds, strict=True), strict=True)
            ]

    @contextmanager
    def line_up(self, models: Sequence[AnyModel]) -> Iterator["Lineup"]:
        """Each model loaded and warm in its own process, all pinned to the same cores."""
        frame, cores = sample_frame(), choose_cores(self.threads)
        with ExitStack() as stack:
            # Started together, so that the interpreters come up side by side.
            children = [
                stack.enter_context(Child(runtime_name(model), allow_torch="torch" in runtime_libraries(model)))
                for model in models
            ]
            for child, model in zip(children, models, strict=True):
                pixels = prepare(frame, model.spec)[0]
                child.hold("compress.devices.stopwatch:Stopwatch", model, self.threads, pixels, cores)
            yield Lineup(children, self.threads)


class Lineup:
    """Models that take turns. The order flips each round, so that a drifting machine favours none."""

    def __init__(self, children: Sequence[Child], threads: int) -> None:
        self.children = children
        self._order = list(range(len(children)))
        self._pause = _SPIN_DOWN_SECONDS if threads > 1 and len(children) > 1 else 0
        self._rough_ms: list[float] = self._call_each("warm_up", [()] * len(children))

    def timed_round(self, seconds: float) -> list[Turn]:
        return self._call_each("take_turn", [(2, seconds)] * len(self.children))

    def short_round(self) -> list[float]:
        """Milliseconds for a run of each model, timed as close together as they can be."""
        slowest = max(self._rough_ms)
        # Like models get the same number of runs, because a turn's first run finds the caches cold.
        runs = [math.ceil(_SHORT_TURN_MS / slowest) * round(slowest / rough) for rough in self._rough_ms]
        return [turn.running_ms for turn in self._call_each("take_turn", [(count,) for count in runs])]

    def ram_mb(self) -> list[float]:
        return [child.call("load_and_ram")[1] for child in self.children]

    def _call_each(self, method: str, arguments: Sequence[tuple[float, ...]]) -> list[Any]:
        results = {}
        for index in self._order:
            time.sleep(self._pause)
            results[index] = self.children[index].call(method, *arguments[index])
        self._order.reverse()
        return [results[index] for index in sorted(results)]


def _measurement(child: Child, turns: Sequence[Turn], pictures: Sequence[Path]) -> Measurement:
    samples = tuple(sample for turn in turns for sample in turn.samples_ms)
    cpu_percent = 100 * sum(turn.cpu_seconds for turn in turns) * 1e3 / sum(samples)
    load_ms, ram_mb = child.call("load_and_ram")
    preprocess_ms, decode_ms = child.call("time_frames", list(pictures))
    return Measurement(samples, preprocess_ms, decode_ms, load_ms, cpu_percent, ram_mb)


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
