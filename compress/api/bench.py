import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from compress.devices import LOCAL, open_device
from compress.devices.layer_times import profile_layers
from compress.errors import InputError
from compress.loaders import model_label, open_model
from compress.loaders.options import LoadOptions, ModelSource, as_sources
from compress.report.efficiency import efficiency_row
from compress.runtimes import runtime_name
from compress.runtimes.counting import count
from compress.runtimes.ncnn_runtime import require_ncnn


def bench(
    models: ModelSource | Iterable[ModelSource],
    *,
    device: str | Iterable[str] = LOCAL,
    threads: int | None = None,
    cores: str | None = None,
    precision: str | None = None,
    runner: str | Path | None = None,
    seconds: float = 2.0,
    profile: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The efficiency table. On each device the models take turns, and each is timed for about `seconds`.

    `cores`, `precision` and `runner` apply to phones. `environment` is the first of `environments`.
    """
    sources = as_sources(models)
    names = [device] if isinstance(device, str) else list(dict.fromkeys(device))
    if not sources or not names or not 0 <= seconds < math.inf:
        raise InputError("bench needs a model, a device, and a finite number of seconds")
    opened = [open_model(source, LoadOptions(**options)) for source in sources]
    has_phone = names != [LOCAL]
    if has_phone or profile:
        for model in opened:
            require_ncnn(model, "a phone" if has_phone else "--profile")
    devices = [
        open_device(name, threads)
        if name == LOCAL and has_phone
        else open_device(name, threads, cores=cores, precision=precision, runner=runner)
        for name in names
    ]
    counts = [count(model) for model in opened]
    rows, environments = [], []
    for machine in devices:
        measurements = machine.measure(opened, seconds)
        environments.append(machine.environment())
        for source, model, counted, measurement in zip(sources, opened, counts, measurements, strict=True):
            row = {"model": model_label(source), "device": environments[-1]["device"], "runtime": runtime_name(model)}
            rows.append({**row, **efficiency_row(counted, measurement)})
            if profile:
                rows[-1]["layers"] = profile_layers(machine, require_ncnn(model, "--profile"), seconds)
    return {"environment": environments[0], "environments": environments, "rows": rows}
