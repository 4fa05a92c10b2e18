"""What a network's input and outputs mean: all that an app needs besides the weights."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from compress.errors import InputError
from compress.support.documents import Record

MAX_INPUT_SIDE = 4096
Size = tuple[int, int]
Side = Annotated[int, Field(ge=1, le=MAX_INPUT_SIDE)]
BoxSides = Annotated[tuple[tuple[PositiveFloat, PositiveFloat], ...], Field(min_length=1)]  # widths and heights
REGION_PLANES = 3  # every network here takes three channels, so pooled regions come cut in three


class Preprocessing(Record):
    """Resize the upright picture, order its channels, then compute (pixel - mean) / std on 0..255 values."""

    resize: Literal["letterbox", "center_crop", "stretch"] = "letterbox"
    # "bilinear" is NCNN's and OpenCV's, without antialiasing; the others are Pillow's.
    interpolation: Literal["bilinear", "bilinear_antialiased", "bicubic_antialiased"] = "bilinear"
    crop_fraction: Annotated[float, Field(gt=0, le=2)] = 1.0
    pad_value: Annotated[int, Field(ge=0, le=255)] = 114
    color: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (255.0, 255.0, 255.0)

    def summary(self) -> str:
        mean, std = (
            ",".join(f"{value:g}" for value in (values if len(set(values)) > 1 else values[:1]))
            for values in (self.mean, self.std)
        )
        crop = f" {self.crop_fraction:g}" if self.resize == "center_crop" else ""
        return f"{self.resize}{crop}, {self.color}, mean {mean}, std {std}"


IMAGENET_PREPROCESSING = Preprocessing(
    resize="center_crop",
    interpolation="bilinear_antialiased",
    crop_fraction=0.875,
    mean=(123.675, 116.28, 103.53),
    std=(58.395, 57.12, 57.375),
)


class AnchorHead(Record):
    """YOLOv5's head: a map for each stride, with (x, y, w, h, objectness, classes...) logits for each anchor."""

    kind: Literal["anchors"] = "anchors"
    strides: tuple[PositiveInt, ...]
    anchors: tuple[tuple[tuple[float, float], ...], ...]  # (width, height) in input pixels, by stride

    @model_validator(mode="after")
    def _anchors_for_each_stride(self) -> Self:
        if not self.strides or len(self.anchors) != len(self.strides):
            raise ValueError("needs one list of anchors for each stride")
        return self


class DistanceHead(Record):
    """YOLOv8's head: for each stride, a map of distances to the box's four sides, then a map of class logits.

    With more than one bin, a distance is the expectation of a softmax over its bins.
    """

    kind: Literal["distances"] = "distances"
    strides: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    bins: PositiveInt


class DefaultBoxHead(Record):
    """SSD's head: for each level, a map of offsets from its default boxes, then a map of logits, background first."""

    kind: Literal["default_boxes"] = "default_boxes"
    steps: tuple[tuple[PositiveFloat, PositiveFloat], ...]  # input pixels from cell to cell, across and down
    boxes: tuple[BoxSides, ...]  # in input pixels, by level

    @model_validator(mode="after")
    def _boxes_for_each_level(self) -> Self:
        if not self.steps or len(self.boxes) != len(self.steps):
            raise ValueError("needs one list of boxes for each step")
        return self


class ProposalHead(Record):
    """Faster R-CNN's: the main graph gives maps of objectness, of offsets from the anchors, and of features.

    A second graph takes the features pooled under each proposal, and gives logits and offsets, background first.
    """

    kind: Literal["proposals"] = "proposals"
    stride: PositiveInt
    anchors: BoxSides  # in input pixels
    channels: PositiveInt  # of the features
    pooled: PositiveInt = 7  # the side of a pooled region
    candidates: PositiveInt = 1000  # the best anchors, which go into suppression
    nms_iou: Annotated[float, Field(gt=0, le=1)] = 0.7
    proposals: Annotated[int, Field(gt=0, multiple_of=REGION_PLANES)] = 300

    @model_validator(mode="after")
    def _regions_fit_an_input(self) -> Self:
        if self.pooled * max(self.channels, self.proposals // REGION_PLANES) > MAX_INPUT_SIDE:
            raise ValueError("has too many channels or proposals")
        return self


class Member(Record):
    spec: "Spec"
    weight: PositiveFloat
    class_ids: tuple[int, ...]  # the ensemble's id for each of the member's classes


class EnsembleHead(Record):
    """The outputs of several detectors, one after another. Made from an ensemble's YAML, and never stored."""

    kind: Literal["ensemble"] = "ensemble"
    members: tuple[Member, ...]
    iou: float


class LogitsHead(Record):
    """One output with a logit for each class."""

    kind: Literal["logits"] = "logits"


class RawHead(Record):
    """Outputs of unknown meaning."""

    kind: Literal["raw"] = "raw"


Head = Annotated[
    AnchorHead | DistanceHead | DefaultBoxHead | ProposalHead | EnsembleHead | LogitsHead | RawHead,
    Field(discriminator="kind"),
]
TaskName = Literal["detect", "classify", "raw"]


class Spec(Record):
    classes: tuple[str, ...]
    input_size: tuple[Side, Side]  # height, width
    # Any input whose sides are multiples of this works; None means that only `input_size` does.
    size_multiple: PositiveInt | None
    preprocessing: Preprocessing = Preprocessing()
    head: Head

    @property
    def task(self) -> TaskName:
        if isinstance(self.head, RawHead):
            return "raw"
        return "classify" if isinstance(self.head, LogitsHead) else "detect"

    def undecoded(self) -> "Spec":
        return self.model_copy(update={"head": RawHead(), "classes": ()})

    def resized(self, size: Size | None, source: object) -> "Spec":
        if size is None or size == self.input_size:
            return self
        if self.size_multiple is None:
            raise InputError(f"{source}: takes only {format_size(self.input_size)}, not {format_size(size)}")
        multiple = self.size_multiple
        if any(side % multiple for side in size):
            height, width = (side + -side % multiple for side in size)
            raise InputError(
                f"{source}: input sides must be multiples of {multiple}; "
                f"try --imgsz {format_size((height, width))} instead of {format_size(size)}"
            )
        return self.model_copy(update={"input_size": size})


Member.model_rebuild()
EnsembleHead.model_rebuild()


def parse_size(size: int | str | Size) -> Size:
    """Read 320, "320", "480x640" or (480, 640) as (height, width)."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX\u00d7,]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise InputError(f"--imgsz {text}: expected a size such as 320 or 480x640 (height x width)")
    sides = int(match[1]), int(match[2] or match[1])
    if not all(1 <= side <= MAX_INPUT_SIDE for side in sides):
        raise InputError(f"--imgsz {text}: each side must be between 1 and {MAX_INPUT_SIDE}")
    return sides


def format_size(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
