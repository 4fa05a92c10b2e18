"""Where a model is timed. Every device gives the same measurement record."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from compress.errors import InputError

if TYPE_CHECKING:
    from compress.devices.measurement import Measurement
    from compress.loaders.options import AnyModel
    from compress.runtimes import Runtime

LOCAL = "local"


class Device(Protocol):
    threads: int

    def environment(self) -> dict[str, Any]:
        """What the figures were measured on. A phone adds its state around the last `measure`."""

    def measure(
        self, models: Sequence[AnyModel], seconds: float = 1.0, pictures: Sequence[Path] = ()
    ) -> list[Measurement]: ...

    def start_runtime(self, model: AnyModel) -> Runtime: ...


def open_device(
    name: str = LOCAL,
    threads: int | None = None,
    *,
    cores: str | None = None,
    precision: str | None = None,
    runner: str | Path | None = None,
) -> Device:
    """`local`, `adb` or `adb:SERIAL`. A phone that cannot be used fails here, before any other work is done."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads {threads}: must be at least 1")
    if name == LOCAL:
        from compress.devices.local import LocalDevice

        if cores or precision or runner:
            raise InputError("--cores, --precision and --runner apply to a phone; add --device adb")
        return LocalDevice(threads)
    kind, colon, serial = name.partition(":")
    if kind != "adb" or (colon and not serial):
        raise InputError(f"--device {name}: expected local, adb or adb:SERIAL")
    from compress.devices.phone import Phone

    return Phone(serial or None, threads, cores, precision or "fp16", Path(runner) if runner else None)
