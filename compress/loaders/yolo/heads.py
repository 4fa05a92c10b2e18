"""Detection heads, up to their last convolutions. Decoding is left to the task."""

import numpy as np

from compress.loaders.stand_ins import Method
from compress.loaders.yolo.block import Block
from compress.loaders.yolo.folding import with_implicit
from compress.model.graph import Array, GraphError
from compress.model.spec import AnchorHead, DistanceHead

_DETECTORS = ("Detect", "IDetect", "IAuxDetect", "v10Detect")
_OTHER_TASKS = {
    "Segment": "segmentation",
    "Pose": "pose",
    "Keypoint": "pose",
    "OBB": "rotated-box",
    "Classify": "classification",
}


def check_is_detector(head: Block) -> None:
    kind = head.module.kind
    if kind not in _DETECTORS:
        task = next((f"a {task} head" for word, task in _OTHER_TASKS.items() if word in kind), "an unknown head")
        raise GraphError(f"{head.name} is a {head.module.origin}, {task}, and compress reads only YOLO box detectors")


def rebuild_head(head: Block, features: list[str]) -> tuple[list[str], AnchorHead | DistanceHead]:
    with head.accounted():
        strides = tuple(round(stride) for stride in head.array("stride").tolist())
        # Both kinds are called Detect.
        rebuild = _anchor_head if head.module.get("na") else _distance_head
        return rebuild(head, features, strides)


def _anchor_head(head: Block, features: list[str], strides: tuple[int, ...]) -> tuple[list[str], AnchorHead]:
    if head.module.no != head.module.nc + 5:
        raise head.refusal("that predicts more than boxes and classes")
    if head.module.kind == "IAuxDetect":  # its second set of outputs serves only in training
        head.ignore("m2")
        features = features[: len(strides)]
    outputs = features  # YOLOv5 1.0 keeps the last convolutions outside the head
    if "m" in head:
        outputs = [conv(x) for conv, x in zip(head.members("m"), features, strict=True)]
    if head.module.get("forward") == Method("fuseforward"):  # folded already, though the layers are still there
        head.ignore("ia", "im")
    elif head.module.kind != "Detect":
        levels = zip(head.members("m"), outputs, head.members("ia"), head.members("im"), strict=True)
        outputs = [with_implicit(conv, x, _implicit(added), _implicit(factors)) for conv, x, added, factors in levels]
    anchors = head.array("anchors") * np.reshape(strides, (-1, 1, 1))
    return outputs, AnchorHead(strides=strides, anchors=anchors.tolist())


def _implicit(layer: Block) -> Array:
    with layer.accounted():
        return layer.array("implicit")


def _distance_head(head: Block, features: list[str], strides: tuple[int, ...]) -> tuple[list[str], DistanceHead]:
    # An end-to-end head needs top-k, which NCNN lacks, so take its one-to-many twin unless fusing removed that.
    prefix = "one2one_" if "one2one_cv2" in head and "cv2" not in head else ""
    head.ignore("one2one_cv2", "one2one_cv3")
    levels = zip(head.members(f"{prefix}cv2"), head.members(f"{prefix}cv3"), features, strict=True)
    outputs = [branch(x) for distances, classes, x in levels for branch in (distances, classes)]
    bins = head.module.reg_max
    expectation = head["dfl"]
    if bins > 1:
        with expectation.accounted():
            if not np.allclose(expectation["conv"].array("weight").ravel(), np.arange(bins), atol=0.02):
                raise expectation.refusal("whose bins are not 0, 1, 2 and so on")
    return outputs, DistanceHead(strides=strides, bins=bins)
