"""NCNN models: ours with their manifest, and those made elsewhere."""

from pathlib import Path

from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.formats.manifest import read_manifest
from compress.formats.ncnn_param import Layer, read_param, unread_blobs
from compress.model.spec import RawHead, Size, Spec


def open_ncnn(path: Path, size: Size | None) -> ExportedModel:
    layers = read_param(path)
    if not path.with_suffix(".bin").is_file():
        raise InputError(f"{path}: its weights, {path.with_suffix('.bin').name}, are not beside it")
    manifest_path = path.with_name(path.name.removesuffix(".param").removesuffix(".ncnn") + ".json")
    if not (path.name.endswith(".ncnn.param") and manifest_path.is_file()):
        return _foreign(path, layers, size)
    manifest = read_manifest(manifest_path)
    network = manifest.graphs[0].ncnn
    if not {network.input, *network.outputs} <= {name for layer in layers for name in layer.outputs}:
        raise InputError(f"{manifest_path}: names blobs that {path.name} does not have")
    return ExportedModel("ncnn", path, manifest.spec, network.input, network.outputs)


def _foreign(path: Path, layers: list[Layer], size: Size | None) -> ExportedModel:
    inputs = [layer for layer in layers if layer.type == "Input"]
    if len(inputs) != 1:
        raise InputError(f"{path}: has {len(inputs)} inputs; compress runs models that take one picture")
    size = size or (inputs[0].integer(1), inputs[0].integer(0))
    if min(size) < 1:
        raise InputError(f"{path}: stores no input size and has no manifest beside it; give --imgsz")
    spec = Spec(classes=(), input_size=size, size_multiple=1, head=RawHead())
    return ExportedModel("ncnn", path, spec, inputs[0].outputs[0], unread_blobs(layers))
