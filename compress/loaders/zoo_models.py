"""`zoo:NAME`: an architecture with random weights, sized for the user's classes."""

from collections.abc import Sequence

from compress import zoo
from compress.data.classes import placeholder_names
from compress.errors import InputError
from compress.loaders.options import LoadOptions
from compress.loaders.stated import read_names
from compress.model.model import Model

_DEFAULT_CLASSES = 80  # COCO's, for which the published sizes are given
MAX_CLASSES = 10_000


def load_zoo(name: str, options: LoadOptions, data_classes: Sequence[str]) -> Model:
    if options.weights is not None:
        raise InputError(f"zoo:{name}: starts from random weights, so it takes no --weights; see compress train")
    if options.class_names is not None:
        classes = read_names(options.class_names)
    elif options.classes is not None:
        classes = placeholder_names(min(options.classes, MAX_CLASSES + 1))
    else:
        classes = tuple(data_classes) or placeholder_names(_DEFAULT_CLASSES)
    if not 1 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"zoo:{name}: needs from 1 to {MAX_CLASSES:,} classes")
    return zoo.build_model(name, classes, options.size)
