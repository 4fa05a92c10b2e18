import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from compress.devices import LOCAL, Device, open_device
from compress.devices.layer_times import profile_layers
from compress.errors import InputError
from compress.loaders import model_label, open_model
from compress.loaders.options import AnyModel, LoadOptions, ModelSource, as_sources
from compress.model.counting import total_counts
from compress.report.efficiency import efficiency_row
from compress.runtimes import runtime_name
from compress.runtimes.counting import count
from compress.runtimes.ncnn_runtime import require_ncnn
from compress.runtimes.networks import networks_of
from compress.support.progress import say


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
        for network in (network for model in opened for network in networks_of(model)):
            require_ncnn(network, "a phone" if has_phone else "--profile")
    devices = [
        open_device(name, threads)
        if name == LOCAL and has_phone
        else open_device(name, threads, cores=cores, precision=precision, runner=runner)
        for name in names
    ]
    counts = [total_counts(map(count, networks_of(model))) for model in opened]
    rows, environments = [], []
    for machine in devices:
        measurements = machine.measure(opened, seconds)
        environments.append(machine.environment())
        for source, model, counted, measurement in zip(sources, opened, counts, measurements, strict=True):
            row = {"model": model_label(source), "device": environments[-1]["device"], "runtime": runtime_name(model)}
            rows.append({**row, **efficiency_row(counted, measurement)})
            if measurement.not_counted:
                say(f"Not counted for {row['model']} on {row['device']}: {measurement.not_counted}.")
            if profile:
                rows[-1]["layers"] = _profile(machine, model, seconds)
    return {"environment": environments[0], "environments": environments, "rows": rows}


def _profile(device: Device, model: AnyModel, seconds: float) -> list[dict[str, Any]]:
    """Where there are several networks, a layer's name starts with its network's number."""
    networks = networks_of(model)
    return [
        {**layer, "name": f"{number}/{layer['name']}"} if len(networks) > 1 else layer
        for number, network in enumerate(networks, 1)
        for layer in profile_layers(device, require_ncnn(network, "--profile"), seconds)
    ]
