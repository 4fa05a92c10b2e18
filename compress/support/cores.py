"""Which cores a local benchmark runs on. Models that share their cores also share the noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

CAN_PIN = hasattr(psutil.Process, "cpu_affinity")  # macOS cannot


@dataclass(frozen=True)
class Core:
    number: int
    physical: str  # the same for hyper-threads of one core
    top_speed: int
    busy_percent: float


def allowed_cores() -> list[int]:
    return psutil.Process().cpu_affinity() if CAN_PIN else list(range(psutil.cpu_count() or 1))


def choose_cores(threads: int) -> list[int]:
    busy = dict(enumerate(psutil.cpu_percent(interval=0.05, percpu=True)))
    cores = [
        Core(
            number,
            _read_core(number, "topology/thread_siblings_list") or str(number),
            int(_read_core(number, "cpufreq/cpuinfo_max_freq") or 0),
            busy.get(number, 0.0),
        )
        for number in allowed_cores()
    ]
    return best_cores(cores, threads)


def best_cores(cores: Sequence[Core], count: int) -> list[int]:
    """Separate physical cores before hyper-threads, then big before little, then idle before busy."""
    # Big cores differ by a few percent among themselves.
    big_speed = 0.85 * max(core.top_speed for core in cores)

    def rank(core: Core) -> tuple[bool, bool, float]:
        siblings = [other for other in cores if other.physical == core.physical]
        return core != siblings[0], core.top_speed < big_speed, sum(other.busy_percent for other in siblings)

    return sorted(core.number for core in sorted(cores, key=rank)[:count])


def pin_to(cores: list[int]) -> None:
    """Call it before the runtime starts its threads, which inherit the choice."""
    if CAN_PIN:
        psutil.Process().cpu_affinity(cores)


def _read_core(number: int, name: str) -> str:
    path = Path(f"/sys/devices/system/cpu/cpu{number}/{name}")
    return path.read_text().strip() if path.exists() else ""
