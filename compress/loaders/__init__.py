"""From whatever a user calls MODEL to a Model, or to an exported file that runs as it is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compress.errors import InputError
from compress.formats.exported import MODEL_FILE, PARAM_FILE, ExportedModel
from compress.loaders.ncnn_files import open_ncnn
from compress.loaders.options import AnyModel, LoadOptions, ModelSource
from compress.model.graph import GraphError
from compress.model.model import Model


def open_model(source: ModelSource, options: LoadOptions, data_classes: Sequence[str] = ()) -> AnyModel:
    """For running and measuring: an exported file stays what it is, and torch is not imported for it."""
    model = source if isinstance(source, Model | ExportedModel) else _open_path(Path(source), options)
    model = replace(model, spec=model.spec.resized(options.size, model_label(source)))
    if isinstance(model, Model):
        from compress.model.checking import check_model

        try:
            check_model(model)
        except GraphError as error:
            raise InputError(f"{model_label(source)}: {error}") from error
    return model


def load_model(source: ModelSource, options: LoadOptions, data_classes: Sequence[str] = ()) -> Model:
    """For changing and exporting."""
    if isinstance(source, str | Path) and (Path(source) / MODEL_FILE).is_file():
        source = Path(source) / MODEL_FILE
    model = open_model(source, options, data_classes)
    if isinstance(model, ExportedModel):
        raise InputError(f"{model.path}: an exported file cannot be changed; give the checkpoint it came from")
    return model


def model_label(source: ModelSource) -> str:
    if isinstance(source, ExportedModel):
        return str(source.path)
    return "the model" if isinstance(source, Model) else str(source)


def _open_path(path: Path, options: LoadOptions) -> AnyModel:
    if path.is_dir():
        if not (path / PARAM_FILE).is_file():
            raise InputError(f"{path}: is a folder without {PARAM_FILE}")
        path = path / PARAM_FILE
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    suffix = path.suffix.lower()
    if suffix == ".param":
        return open_ncnn(path, options.size)
    if suffix == ".onnx":
        from compress.loaders.onnx_files import open_onnx

        return open_onnx(path)
    if suffix == ".safetensors":
        from compress.model.file import read_model

        return read_model(path)
    if suffix in (".pt", ".pth"):
        from compress.loaders.yolo import load_yolo

        return load_yolo(path, options.size)
    raise InputError(f"{path}: is not a model; expected .pt, .safetensors, .onnx, .param or an output folder")
