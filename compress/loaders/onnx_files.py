"""ONNX files, ours and those made elsewhere, as they run in onnxruntime."""

import ast
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from compress.data.classes import placeholder_names
from compress.errors import InputError
from compress.formats.exported import ONNX_SPEC_KEY, second_stage_path
from compress.loaders.onnx_heads import Reading, read_head
from compress.loaders.onnx_proto import output_names, picture_input, probe, read_onnx
from compress.loaders.onnx_session import OnnxFile
from compress.loaders.options import LoadOptions
from compress.model.spec import (
    IMAGENET_PREPROCESSING,
    AnchorHead,
    DistanceHead,
    Preprocessing,
    ProposalHead,
    RawHead,
    Size,
    Spec,
    format_size,
    parse_size,
)
from compress.support.documents import parse_json, validate
from compress.support.progress import say

_UNDECODED_TASKS = ("segment", "pose", "obb")  # as Ultralytics' metadata names them
_ULTRALYTICS_CLASSIFIER = Preprocessing(resize="center_crop", interpolation="bilinear_antialiased")


@dataclass(frozen=True, eq=False)
class Description:
    spec: Spec
    outputs: tuple[str, ...]  # the tensors that the spec's head reads
    resizable: bool  # whether other input sizes are worth trying


def open_onnx(path: Path, options: LoadOptions) -> OnnxFile:
    proto, weight_files = read_onnx(path)
    described = describe(proto, options, path)
    picture, fixed = picture_input(proto, path)
    altered = described.outputs != output_names(proto) or fixed not in (None, described.spec.input_size)
    staged = isinstance(described.spec.head, ProposalHead)
    second = open_onnx(second_stage_path(path, path.suffix), LoadOptions()) if staged else None
    return OnnxFile(
        "onnx", path, described.spec, picture.name, described.outputs, weight_files, altered, second_stage=second
    )


def describe(
    proto: onnx.ModelProto, options: LoadOptions, label: object, preprocessing: Preprocessing | None = None
) -> Description:
    """What the graph's input and outputs mean. Whatever has to be assumed is said."""
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    _, fixed = picture_input(proto, label)
    if ONNX_SPEC_KEY in metadata:
        spec = validate(Spec, parse_json(metadata[ONNX_SPEC_KEY], label), label)
        return Description(spec, output_names(proto), spec.size_multiple is not None)
    if metadata.get("task") in _UNDECODED_TASKS and not options.raw_outputs:
        raise InputError(
            f"{label}: has a {metadata['task']} head, which compress cannot decode or score; "
            "add --raw-outputs to treat its outputs as plain numbers"
        )
    size = options.size or fixed or _stored_size(metadata)
    if size is None:
        raise InputError(f"{label}: stores no input size; give --imgsz")
    raw = Reading(RawHead(), output_names(proto))
    reading = raw if options.raw_outputs else read_head(proto, fixed or size, label)
    if fixed not in (None, size):
        _check_resizable(proto, reading, size, fixed or size, label)
    spec = validate(
        Spec,
        {"classes": _class_names(metadata, reading), "input_size": size, "size_multiple": None, "head": reading.head},
        label,
    )
    if spec.task == "raw" and not options.raw_outputs:
        say(f"{label} has an unknown head; its outputs are kept as they are, and not decoded.")
    preprocessing = preprocessing or _assumed_preprocessing(spec, metadata, options, label)
    spec = spec.model_copy(update={"preprocessing": preprocessing})
    return Description(spec, reading.outputs, fixed is None or spec.task != "raw")


def _assumed_preprocessing(spec: Spec, metadata: dict[str, str], options: LoadOptions, label: object) -> Preprocessing:
    if spec.task == "detect":
        return Preprocessing()
    if metadata.get("task") == "classify":
        return _ULTRALYTICS_CLASSIFIER
    assumed = IMAGENET_PREPROCESSING if spec.task == "classify" else Preprocessing()
    if not options.states_scaling:
        say(
            f"{label} stores no preprocessing; assuming {options.preprocessing(assumed).summary()}. "
            "State it with --mean, --std, --color and --resize."
        )
    return assumed


def _check_resizable(proto: onnx.ModelProto, reading: Reading, size: Size, fixed: Size, label: object) -> None:
    """Decoding is built for one size, but the convolutions before it usually take any."""
    head = reading.head
    if isinstance(head, AnchorHead | DistanceHead):
        Spec(classes=(), input_size=fixed, size_multiple=max(head.strides), head=head).resized(size, label)
    if not isinstance(head, RawHead):
        with suppress(InputError):
            probe(proto, reading.outputs, size, label)
            return
    raise InputError(f"{label}: takes only {format_size(fixed)}, not {format_size(size)}; export it at that size")


def _literal(text: str) -> Any:
    """YOLOv5 and Ultralytics store Python literals."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text)


def _stored_size(metadata: dict[str, str]) -> Size | None:
    size = _literal(metadata.get("imgsz", ""))
    return parse_size(size) if size else None


def _class_names(metadata: dict[str, str], reading: Reading) -> tuple[str, ...]:
    names = _literal(metadata.get("names", ""))
    if isinstance(names, list | tuple):
        names = dict(enumerate(names))
    by_index = {str(key): str(name) for key, name in names.items()} if isinstance(names, dict) else {}
    indices = [str(index) for index in range(reading.class_count)]
    return (
        tuple(map(by_index.__getitem__, indices)) if set(by_index) == set(indices) else placeholder_names(len(indices))
    )
