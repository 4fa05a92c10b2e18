from typing import Any

from compress.loaders import load_model
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.model import Model


def load(model: ModelSource, **options: Any) -> Model:
    """Read a model once, to hand it to several other calls."""
    return load_model(model, LoadOptions(**options))
