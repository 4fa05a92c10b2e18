"""NCNN models: ours with their manifest, and those made elsewhere."""

from dataclasses import replace
from pathlib import Path

from compress.errors import InputError
from compress.formats.exported import ExportedModel, second_stage_path
from compress.formats.manifest import NetworkFiles, read_manifest
from compress.formats.ncnn_param import Layer, read_param, unread_blobs
from compress.model.model import MAIN
from compress.model.spec import ProposalHead, RawHead, Size, Spec
from compress.model.stages import REGIONS, stage_specs


def open_ncnn(path: Path, size: Size | None) -> ExportedModel:
    layers = _layers(path)
    stem = path.name.removesuffix(".param").removesuffix(".ncnn").removesuffix(f".{MAIN}")
    manifest_path = path.with_name(f"{stem}.json")
    if not (path.name.endswith(".ncnn.param") and manifest_path.is_file()):
        return _foreign(path, layers, size)
    manifest = read_manifest(manifest_path)
    model = _described(path, layers, manifest.spec, manifest.graphs[0].ncnn, manifest_path)
    if not isinstance(manifest.spec.head, ProposalHead):
        return model
    second, spec = second_stage_path(path, ".ncnn.param"), stage_specs(manifest.spec)[REGIONS]
    return replace(
        model, second_stage=_described(second, _layers(second), spec, manifest.graphs[-1].ncnn, manifest_path)
    )


def _layers(path: Path) -> list[Layer]:
    layers = read_param(path)
    if not path.with_suffix(".bin").is_file():
        raise InputError(f"{path}: its weights, {path.with_suffix('.bin').name}, are not beside it")
    return layers


def _described(path: Path, layers: list[Layer], spec: Spec, network: NetworkFiles, manifest: Path) -> ExportedModel:
    if not {network.input, *network.outputs} <= {name for layer in layers for name in layer.outputs}:
        raise InputError(f"{manifest}: names blobs that {path.name} does not have")
    return ExportedModel("ncnn", path, spec, network.input, network.outputs)


def _foreign(path: Path, layers: list[Layer], size: Size | None) -> ExportedModel:
    inputs = [layer for layer in layers if layer.type == "Input"]
    if len(inputs) != 1:
        raise InputError(f"{path}: has {len(inputs)} inputs; compress runs models that take one picture")
    size = size or (inputs[0].integer(1), inputs[0].integer(0))
    if min(size) < 1:
        raise InputError(f"{path}: stores no input size and has no manifest beside it; give --imgsz")
    spec = Spec(classes=(), input_size=size, size_multiple=1, head=RawHead())
    return ExportedModel("ncnn", path, spec, inputs[0].outputs[0], unread_blobs(layers))
