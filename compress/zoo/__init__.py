"""The papers' architectures, untrained. Each is imported when it is asked for, as some need torch."""

import math
from collections.abc import Sequence
from importlib import import_module

from compress.errors import InputError
from compress.model.model import Model
from compress.model.spec import Size

MIN_WIDTH, MAX_WIDTH = 0.01, 2.0

# name: (module, function)
_YOLOS = {
    "yolov5n": ("yolov5", "yolov5n"),
    "yolov5s": ("yolov5", "yolov5s"),
    "yolov5s-ghost": ("yolov5_ghost", "yolov5s_ghost"),
    "yolov7-tiny": ("yolov7_tiny", "yolov7_tiny"),
    "yolov7-tiny-cbam": ("yolov7_tiny_cbam", "yolov7_tiny_cbam"),
    "yolov3": ("yolov3", "yolov3"),
    "inc-yolo": ("inc_yolo", "inc_yolo"),
}
_OTHERS = {
    "cluster-rcnn": ("rcnn", "cluster_rcnn"),
    "faster-rcnn": ("rcnn", "faster_rcnn"),
    "ssd-vgg16": ("ssd", "ssd_vgg16"),
    "ssdlite-mobilenet": ("ssd", "ssdlite_mobilenet"),
}
_ARCHITECTURES = _YOLOS | _OTHERS
NAMES = tuple(_ARCHITECTURES)


def build_model(name: str, classes: Sequence[str], size: Size | None, seed: int = 0) -> Model:
    """`name` is one of NAMES, and may end in a multiplier of its channels, as in `yolov5s@0.25`."""
    architecture, scaled, width = name.strip().lower().partition("@")
    architecture = architecture.replace("_", "-")
    if architecture not in _ARCHITECTURES:
        raise InputError(f"zoo:{name}: no such model; the zoo has {', '.join(NAMES)}")
    if not classes:
        raise InputError(f"zoo:{name}: needs its classes; give --classes N or --class-names")
    multiplier = _parse_width(width, name) if scaled else 1.0
    module, function = _ARCHITECTURES[architecture]
    build = getattr(import_module(f"compress.zoo.{module}"), function)
    if architecture not in _YOLOS:
        return build(classes, size, multiplier, seed)

    from compress.zoo.yolo import build_yolo

    return build_yolo(build, classes, size, multiplier, seed, f"zoo:{name}")


def _parse_width(text: str, name: str) -> float:
    try:
        width = float(text)
    except ValueError:
        width = math.nan
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        raise InputError(f"zoo:{name}: the width after @ must be a number from {MIN_WIDTH:g} to {MAX_WIDTH:g}")
    return width
