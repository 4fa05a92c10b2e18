"""The half of a local benchmark that runs in the model's own process."""

import statistics
import sys
import time
from pathlib import Path

import psutil

from compress.formats.manifest import DEFAULT_CONFIDENCE
from compress.loaders.options import AnyModel
from compress.model.graph import Array
from compress.runtimes import start_runtime


class Stopwatch:
    def __init__(self, model: AnyModel, threads: int, pixels: Array) -> None:
        started = time.perf_counter()
        self._runtime = start_runtime(model, threads)
        self._load_ms = (time.perf_counter() - started) * 1e3
        self._spec, self._pixels = model.spec, pixels
        for _ in range(2):
            self._runtime(pixels)

    def time_network(self, seconds: float, least_runs: int) -> tuple[list[float], float]:
        """Milliseconds for each run, and the CPU seconds of them all."""
        samples: list[float] = []
        cpu_started, deadline = time.process_time(), time.perf_counter() + seconds
        while len(samples) < least_runs or time.perf_counter() < deadline:
            started = time.perf_counter()
            self._runtime(self._pixels)
            samples.append((time.perf_counter() - started) * 1e3)
        return samples, time.process_time() - cpu_started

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


def _peak_ram_bytes() -> int:
    if sys.platform == "linux":
        # ru_maxrss would include the parent's peak, which a child inherits.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    memory = psutil.Process().memory_info()
    return getattr(memory, "peak_wset", memory.rss)
