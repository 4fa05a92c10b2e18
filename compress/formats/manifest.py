"""`model.json`: what an app needs to know to run the exported files."""

from pathlib import Path
from typing import Any, Literal

from compress.formats.exported import ExportedModel
from compress.model.spec import Spec, TaskName
from compress.support.documents import Record, check_version, parse_json, validate
from compress.support.files import read_text

DEFAULT_CONFIDENCE = 0.25
NMS_IOU = 0.6
MAX_DETECTIONS = 100


class NetworkFiles(Record):
    files: tuple[str, ...]
    input: str
    outputs: tuple[str, ...]  # in the order in which the head reads them


class GraphEntry(Record):
    name: str
    ncnn: NetworkFiles
    onnx: NetworkFiles
    input_shape: tuple[int, ...]
    output_shapes: tuple[tuple[int, ...], ...]  # at the spec's input size, without the batch
    fp32_layers: tuple[str, ...] = ()  # NCNN layers that would overflow in FP16; the .param already says so


class Postprocessing(Record):
    """Suppression is within a class. A YOLO's box takes its best class; SSD's and R-CNN's take every confident one."""

    confidence: float = DEFAULT_CONFIDENCE
    nms_iou: float = NMS_IOU
    max_detections: int = MAX_DETECTIONS


class Manifest(Record):
    format: Literal["compress-manifest"] = "compress-manifest"
    version: Literal[1] = 1
    task: TaskName
    spec: Spec
    postprocessing: Postprocessing | None
    precision: Literal["fp16", "fp32", "int8"] = "fp16"  # of the NCNN weights
    quick_forms: tuple[str, ...] = ()  # that `run` chose for the NCNN layers
    graphs: tuple[GraphEntry, ...]
    tools: dict[str, str]


def read_manifest(path: Path) -> Manifest:
    document = parse_json(read_text(path), path)
    check_version(document, "compress-manifest", 1, path)
    return validate(Manifest, document, path)


def app_settings(model: ExportedModel) -> dict[str, Any]:
    """The part of a manifest that the C++ header reads, also for a model that came without one."""
    return {
        "format": "compress-manifest",
        "version": 1,
        "spec": model.spec.model_dump(),
        "postprocessing": Postprocessing().model_dump(),
        "graphs": [{"ncnn": {"input": model.input, "outputs": model.outputs}}],
    }
