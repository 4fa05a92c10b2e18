from collections.abc import Iterable
from pathlib import Path
from typing import Any

from compress.devices.local import LocalDevice
from compress.formats.exported import ExportedModel
from compress.loaders import model_label, open_model
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.model import Model
from compress.report.efficiency import efficiency_row
from compress.runtimes import runtime_name
from compress.runtimes.counting import count


def bench(
    models: ModelSource | Iterable[ModelSource],
    *,
    threads: int | None = None,
    seconds: float = 2.0,
    **options: Any,
) -> dict[str, Any]:
    """The efficiency table. The models take turns, and each is timed for about `seconds`."""
    sources = [models] if isinstance(models, str | Path | Model | ExportedModel) else list(models)
    opened = [open_model(source, LoadOptions(**options)) for source in sources]
    counts = [count(model) for model in opened]
    device = LocalDevice(threads)
    rows = [
        {"model": model_label(source), "runtime": runtime_name(model), **efficiency_row(counted, measurement)}
        for source, model, counted, measurement in zip(
            sources, opened, counts, device.measure(opened, seconds), strict=True
        )
    ]
    return {"environment": device.environment(), "rows": rows}
