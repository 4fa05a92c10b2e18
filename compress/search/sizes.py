"""The input sizes that `--allow-resize` tries."""

import statistics
from collections.abc import Sequence

from compress.errors import InputError
from compress.model.spec import AnchorHead, DistanceHead, LogitsHead, Size, Spec
from compress.tasks.preprocess import place

_SHRINKS = (1.0, 0.8, 0.7, 0.6, 0.5)
_LEAST_STEP = 16


def check_resizable(spec: Spec, name: str) -> None:
    if spec.size_multiple is None:
        raise InputError(f"{name}: takes only one input size, so --allow-resize cannot apply")
    if not isinstance(spec.head, AnchorHead | DistanceHead | LogitsHead):
        raise InputError(f"{name}: --allow-resize needs a YOLO or a classifier, whose outputs it can restate")


def smaller_sizes(spec: Spec, pictures: Sequence[Size]) -> list[Size]:
    """Largest first. A letterbox is first cut down to what nine pictures in ten fill."""
    sides: Sequence[float] = spec.input_size
    if spec.preprocessing.resize == "letterbox" and len(pictures) > 1:
        filled = zip(*(place(size, spec).resized for size in pictures), strict=True)
        sides = [statistics.quantiles(lengths, n=10, method="inclusive")[-1] for lengths in filled]
    multiple = spec.size_multiple or 1
    step = multiple * -(-_LEAST_STEP // multiple)
    sizes = (tuple(max(round(side * shrink / step), 1) * step for side in sides) for shrink in _SHRINKS)
    height, width = spec.input_size
    return [(h, w) for h, w in dict.fromkeys(sizes) if h <= height and w <= width and h * w < height * width]
