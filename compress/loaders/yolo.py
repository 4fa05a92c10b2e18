"""YOLO checkpoints. Everything is read from the module tree, never from the YAML stored beside it."""

from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.loaders.pickles import StandIn, read_pickle
from compress.loaders.yolo_blocks import Block
from compress.model.builder import GraphBuilder
from compress.model.graph import INPUT, GraphError
from compress.model.model import Model
from compress.model.spec import AnchorHead, Size, Spec, parse_size
from compress.support.progress import say

DEFAULT_SIZE = (640, 640)


def load_yolo(path: Path, size: Size | None) -> Model:
    checkpoint = read_pickle(path)
    root = (checkpoint.get("ema") or checkpoint.get("model")) if isinstance(checkpoint, dict) else checkpoint
    if not isinstance(root, StandIn):
        raise InputError(f"{path}: holds no YOLO model")
    try:
        builder = GraphBuilder()
        *layers, detect = Block(root.model, "model", builder).children()
        values: list[str] = []
        for layer in layers:
            if layer.module.kind == "Concat":
                values.append(layer.concat(*(values[index] for index in layer.module.f)))
            else:
                values.append(layer(values[layer.module.f] if values else INPUT))
        outputs, head = _anchor_head(detect, [values[index] for index in detect.module.f])
        names = root.names
        classes = tuple(str(names[index]) for index in range(len(names)))
    except (AttributeError, GraphError) as error:
        raise InputError(f"{path}: {error}") from error
    stored = _stored_size(checkpoint)
    if not (size or stored):
        say(f"{path.name} stores no input size; using {DEFAULT_SIZE[0]}. Set another with --imgsz.")
    spec = Spec(classes=classes, input_size=stored or DEFAULT_SIZE, size_multiple=max(head.strides), head=head)
    return Model.of(builder.finish(outputs), spec)


def _anchor_head(detect: Block, features: list[str]) -> tuple[list[str], AnchorHead]:
    if detect.module.kind != "Detect":
        raise GraphError(f"its head is a {detect.module.kind}, not a detector's")
    strides = detect.module.stride.float()
    anchors = detect.module.anchors.float() * strides.view(-1, 1, 1)
    outputs = [conv(feature) for conv, feature in zip(detect["m"].children(), features, strict=True)]
    return outputs, AnchorHead(strides=strides.int().tolist(), anchors=anchors.tolist())


def _stored_size(checkpoint: Any) -> Size | None:
    options = checkpoint.get("opt") if isinstance(checkpoint, dict) else None
    size = options.get("imgsz") if options else None
    return parse_size(size) if size else None
