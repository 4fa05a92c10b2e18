"""ONNX files."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from compress.errors import InputError
from compress.formats.exported import ONNX_SPEC_KEY, ExportedModel
from compress.model.spec import Spec
from compress.support.documents import parse_json, validate


def open_onnx(path: Path) -> ExportedModel:
    try:
        proto = onnx.load(path, load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path}: is truncated or not an ONNX file") from error
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    if ONNX_SPEC_KEY not in metadata:
        raise InputError(f"{path}: was not exported by compress")
    spec = validate(Spec, parse_json(metadata[ONNX_SPEC_KEY], path), path)
    return ExportedModel("onnx", path, spec, proto.graph.input[0].name, tuple(o.name for o in proto.graph.output))
