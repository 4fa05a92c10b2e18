"""The YOLO families that upstream can save with random weights."""

from dataclasses import dataclass

from tests.oracles import layouts
from tests.oracles import releases as r


@dataclass(frozen=True)
class Family:
    release: str
    config: str | dict  # a YAML file in the release, or a layer list
    scale: tuple = (0.33, 0.125, 1024)  # depth, width, most channels
    classes: int = 3
    legacy_file: bool = False  # PyTorch's format before 1.6
    first_release: bool = False
    fused: bool = False  # saved after upstream's own fuse()


_NANO = (0.5, 0.25, 1024)

FAMILIES = {
    "yolov5-1.0": Family(r.YOLOV5_3, layouts.csp(), legacy_file=True, first_release=True),
    "yolov5-3.0": Family(r.YOLOV5_3, layouts.csp(), legacy_file=True),
    "yolov5-4.0": Family(r.YOLOV5_4, "yolov5s.yaml"),
    "yolov5-5.0-p6": Family(r.YOLOV5_5, "yolov5s6.yaml"),
    "yolov5-6.0": Family(r.YOLOV5_6, "yolov5s.yaml"),
    "yolov5-6.0-ghost": Family(r.YOLOV5_6, "yolov5s-ghost.yaml"),
    "yolov5-7.0": Family(r.YOLOV5, "yolov5s.yaml"),
    "yolov5-7.0-p6": Family(r.YOLOV5, "yolov5s6.yaml"),
    "yolov5-7.0-fused": Family(r.YOLOV5, "yolov5s.yaml", fused=True),
    "yolov3": Family(r.YOLOV5, "yolov3.yaml"),
    "yolov3-spp": Family(r.YOLOV5, "yolov3-spp.yaml"),
    "yolov3-tiny": Family(r.YOLOV5, "yolov3-tiny.yaml"),
    "yolov7": Family(r.YOLOV7, layouts.elan("v7")),
    "yolov7-fused": Family(r.YOLOV7, layouts.elan("v7"), fused=True),
    "yolov7-tiny": Family(r.YOLOV7, layouts.elan("tiny")),
    "yolov7-e6e": Family(r.YOLOV7, layouts.elan("e6e")),
    "yolov8-8.0": Family(r.ULTRALYTICS_8_0, "yolov8n.yaml"),
    "yolo11-8.3": Family(r.ULTRALYTICS_8_3, "yolo11.yaml", _NANO),
    "yolov5u": Family(r.ULTRALYTICS, "yolov5.yaml"),
    "yolov8": Family(r.ULTRALYTICS, "yolov8.yaml"),
    "yolov8-p6": Family(r.ULTRALYTICS, "yolov8-p6.yaml"),
    "yolov9t": Family(r.ULTRALYTICS, "yolov9t.yaml", (1, 1, 1024)),
    "yolov9c": Family(r.ULTRALYTICS, "yolov9c.yaml", (1, 0.125, 1024)),
    "yolov10": Family(r.ULTRALYTICS, "yolov10n.yaml", _NANO),
    "yolo11": Family(r.ULTRALYTICS, "yolo11.yaml", _NANO),
    "yolo26": Family(r.ULTRALYTICS, "yolo26.yaml", _NANO),
    "yolo26-fused": Family(r.ULTRALYTICS, "yolo26.yaml", _NANO, fused=True),
}

# What compress must refuse, by the name that its message gives.
REFUSED = {
    "C3TR": Family(r.YOLOV5, "yolov5s-transformer.yaml"),
    "yolo.Segment": Family(r.YOLOV5, "yolov5s-seg.yaml"),
    "head.Segment": Family(r.ULTRALYTICS, "yolov8-seg.yaml"),
    "Pose": Family(r.ULTRALYTICS, "yolov8-pose.yaml"),
    "OBB": Family(r.ULTRALYTICS, "yolov8-obb.yaml"),
    "A2C2f": Family(r.ULTRALYTICS, "yolo12.yaml", _NANO),
}
