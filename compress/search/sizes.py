"""The input sizes that `--allow-resize` tries."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from compress.errors import InputError
from compress.model.model import Model
from compress.model.spec import AnchorHead, DistanceHead, LogitsHead, Size, Spec, format_size
from compress.passes.base import Context, Outcome, Pass
from compress.tasks.preprocess import place

_SHRINKS = (1.0, 0.8, 0.7, 0.6, 0.5)
_LEAST_STEP = 16


class Resize(Pass):
    size: Size

    def apply(self, model: Model, context: Context) -> Outcome:
        return Outcome(at_size(model, self.size), f"input {format_size(self.size)}")


def at_size(model: Model, size: Size) -> Model:
    return replace(model, spec=model.spec.resized(size, "the model"))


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
