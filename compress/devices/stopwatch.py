"""The half of a local benchmark that runs in the model's own process."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import psutil

from compress.formats.manifest import DEFAULT_CONFIDENCE
from compress.loaders.options import AnyModel
from compress.model.graph import Array
from compress.runtimes import runtime_libraries, start_runtime
from compress.support.cores import pin_to

_WARM_UP_RUNS = 2


@dataclass(frozen=True)
class Turn:
    """Some runs of one model, back to back."""

    samples_ms: list[float]
    cpu_seconds: float
    # The mean run, less any time that its core was lent to other programs where that can be told.
    running_ms: float


class Stopwatch:
    def __init__(self, model: AnyModel, threads: int, pixels: Array, cores: list[int]) -> None:
        pin_to(cores)
        for library in runtime_libraries(model):
            import_module(library)  # importing is no part of loading
        started = time.perf_counter()
        self._runtime = start_runtime(model, threads)
        self._load_ms = (time.perf_counter() - started) * 1e3
        self._spec, self._pixels = model.spec, pixels
        # Waiting threads spin, so CPU time says nothing about several of them.
        self._running_clock = time.thread_time if threads == 1 and _is_fine(time.thread_time) else time.perf_counter

    def warm_up(self) -> float:
        """The first runs allocate memory and fill caches. Returns rough milliseconds for a later one."""
        return min(self.take_turn(1).running_ms for _ in range(_WARM_UP_RUNS))

    def take_turn(self, least_runs: int, seconds: float = 0.0) -> Turn:
        samples: list[float] = []
        cpu_started, running_started = time.process_time(), self._running_clock()
        deadline = time.perf_counter() + seconds
        while len(samples) < least_runs or time.perf_counter() < deadline:
            started = time.perf_counter()
            self._runtime(self._pixels)
            samples.append((time.perf_counter() - started) * 1e3)
        running_ms = (self._running_clock() - running_started) * 1e3 / len(samples)
        return Turn(samples, time.process_time() - cpu_started, running_ms)

    def load_and_ram(self) -> tuple[float, float]:
        return self._load_ms, _peak_ram_bytes() / 1e6

    def time_frames(self, pictures: list[Path]) -> tuple[float, float]:
        """Median milliseconds of preprocessing and of decoding. Call it last: its imports add to the RAM."""
        from compress.data.images import read_image
        from compress.data.synthetic import sample_frame
        from compress.tasks import task_for
        from compress.tasks.preprocess import prepare

        task = task_for(self._spec)
        preprocess, decode = [], []
        for frame in map(read_image, pictures) if pictures else [sample_frame()]:
            pixels, placement = prepare(frame, self._spec)
            outputs = self._runtime(pixels)
            for _ in range(3 if pictures else 9):
                started = time.perf_counter()
                prepare(frame, self._spec)
                prepared = time.perf_counter()
                task.decode(outputs, placement, DEFAULT_CONFIDENCE)
                decode.append(time.perf_counter() - prepared)
                preprocess.append(prepared - started)
        return statistics.median(preprocess) * 1e3, statistics.median(decode) * 1e3


def _is_fine(clock: Callable[[], float]) -> bool:
    """Windows and some sandboxes advance CPU clocks in ticks of 10 ms or more."""
    return all(0 < abs(clock() - clock()) < 1e-3 for _ in range(3))


def _peak_ram_bytes() -> int:
    if sys.platform == "linux":
        # ru_maxrss would include the parent's peak, which a child inherits.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    memory = psutil.Process().memory_info()
    return getattr(memory, "peak_wset", memory.rss)
