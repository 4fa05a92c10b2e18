from dataclasses import asdict
from typing import Any

from compress.loaders import open_model
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.model import Model
from compress.runtimes.counting import count
from compress.zoo.deployed import deployed


def info(model: ModelSource, **options: Any) -> dict[str, Any]:
    """Parameters, FLOPs and size, counted fused, with the task, classes and input size."""
    opened = open_model(model, LoadOptions(**options))
    spec = opened.spec
    return {
        **asdict(count(deployed(opened) if isinstance(opened, Model) else opened)),
        "task": spec.task,
        "classes": list(spec.classes),
        "input": list(spec.input_size),
        "size_multiple": spec.size_multiple,
        "preprocessing": spec.preprocessing.model_dump(mode="json"),
    }
