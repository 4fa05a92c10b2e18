"""From a checkpoint's contents to a Model: which network to take, its layers in order, its names and size."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from compress.data.classes import placeholder_names
from compress.errors import InputError
from compress.loaders.pickles import printable, read_pickle
from compress.loaders.stand_ins import StandIn
from compress.loaders.yolo.attention import ATTENTION
from compress.loaders.yolo.block import Block, Rebuild
from compress.loaders.yolo.blocks import BLOCKS
from compress.loaders.yolo.heads import check_is_detector, rebuild_head
from compress.loaders.yolo.layers import LAYERS
from compress.model.graph import INPUT, Graph, GraphError
from compress.model.model import Model
from compress.model.spec import MAX_INPUT_SIDE, AnchorHead, DistanceHead, Size, Spec, parse_size
from compress.support.progress import say

DEFAULT_SIDE = 640
_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "AutoShape": "model",
    "autoShape": "model",
    "DetectMultiBackend": "model",
}


def load_yolo(path: Path, size: Size | None) -> Model:
    """`size` is the one that the caller is about to set, if any."""
    checkpoint = read_pickle(path)
    rebuild = Rebuild(LAYERS | BLOCKS | ATTENTION)
    try:
        root = _network(checkpoint, path)
        graph, head = _rebuild(Block(root, "", rebuild))
        classes = _class_names(root, _class_count(graph, head), path)
        stored = _stored_size(checkpoint, root)
    except GraphError as error:
        raise InputError(
            f"{path}: {printable(str(error))}; export it to ONNX with its own code and give that"
        ) from error
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: is not laid out like a YOLO checkpoint: {printable(str(error))}") from error
    for assumption in sorted(rebuild.assumptions):
        say(f"{path.name}: {assumption}.")
    stride = max(head.strides)
    # Upstream also rounds the size it was asked for up to the stride.
    height, width = (min(side + -side % stride, MAX_INPUT_SIDE) for side in stored or (DEFAULT_SIDE, DEFAULT_SIDE))
    if not (size or stored):
        say(f"{path.name} stores no input size; using {height}. Set another with --imgsz.")
    return Model.of(graph, Spec(classes=classes, input_size=(height, width), size_multiple=stride, head=head))


def _network(checkpoint: Any, path: Path) -> StandIn:
    candidates = [checkpoint.get("ema"), checkpoint.get("model")] if isinstance(checkpoint, dict) else [checkpoint]
    root = next((found for found in candidates if isinstance(found, StandIn)), None)
    if root is None:
        raise InputError(
            f"{path}: holds no network, at most its weights; "
            f"name the architecture, as in: timm:resnet18 --weights {path}"
        )
    root = _unwrapped(root)
    layers = root.get("model")
    if not isinstance(layers, StandIn) or all(layer.get("f") is None for _, layer in layers.children()):
        raise InputError(
            f"{path}: holds a {printable(root.origin)}, not a YOLO model; "
            "save its state dict and give package.module:factory with --weights, or export it to ONNX"
        )
    return root


def _unwrapped(module: StandIn) -> StandIn:
    return _unwrapped(module.get(_WRAPPERS[module.kind])) if module.kind in _WRAPPERS else module


def _rebuild(root: Block) -> tuple[Graph, AnchorHead | DistanceHead]:
    *layers, head = root.members("model")
    check_is_detector(head)
    with root.accounted():
        root.ignore("criterion")
    values: list[str] = []

    def inputs(layer: Block) -> list[str]:
        sources = layer.module.f
        return [values[index] for index in ([sources] if isinstance(sources, int) else sources)]

    for layer in layers:
        values.append(layer(*inputs(layer)) if values else layer(INPUT))
    outputs, spec = rebuild_head(head, inputs(head))
    return root.rebuild.builder.finish(outputs), spec


def _class_count(graph: Graph, head: AnchorHead | DistanceHead) -> int:
    channels = len(graph[graph.outputs[-1]].weight)
    return channels // len(head.anchors[-1]) - 5 if isinstance(head, AnchorHead) else channels


def _class_names(root: StandIn, count: int, path: Path) -> tuple[str, ...]:
    names = root.get("names")
    if isinstance(names, list | tuple):
        names = dict(enumerate(names))
    numbers = tuple(map(str, range(count)))
    by_number = {str(number): str(name) for number, name in names.items()} if isinstance(names, dict) else {}
    if by_number.keys() != set(numbers):
        say(f"{path.name} stores {len(by_number)} usable names for its {count} classes; numbering them instead.")
        return placeholder_names(count)
    return tuple(by_number[number] for number in numbers)


def _stored_size(checkpoint: Any, root: StandIn) -> Size | None:
    saved = checkpoint if isinstance(checkpoint, dict) else {}
    for arguments in (saved.get("train_args"), saved.get("opt"), root.get("args")):
        if isinstance(arguments, dict | StandIn):
            with suppress(InputError):
                return parse_size(arguments.get("imgsz", ""))
    return None
