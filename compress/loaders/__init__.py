"""From whatever a user calls MODEL to a Model, or to an exported file that runs as it is."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.formats.ensemble import Ensemble, read_ensemble
from compress.formats.exported import MODEL_FILE, PARAM_FILE, ExportedModel, part_file
from compress.loaders.ensembles import ensemble_file, open_ensemble
from compress.loaders.limits import check_files
from compress.loaders.ncnn_files import open_ncnn
from compress.loaders.options import AnyModel, LoadOptions, ModelSource, is_module
from compress.model.graph import GraphError
from compress.model.model import MAIN, Model

# Two letters at least, since C:name is a path on Windows.
_FACTORY = re.compile(r"[^\W\d][\w.]+:[^\W\d][\w.]*")


def open_model(source: ModelSource, options: LoadOptions, data_classes: Sequence[str] = ()) -> AnyModel:
    """For running and measuring: an exported file stays what it is, and torch is not imported for it."""
    if path := ensemble_file(source):
        return open_ensemble(path, lambda member: open_model(member, options, data_classes))
    return _finished(_read(source, options, data_classes), options, data_classes, model_label(source))


def load_model(source: ModelSource, options: LoadOptions, data_classes: Sequence[str] = ()) -> Model:
    """For changing and exporting."""
    if path := ensemble_file(source):
        read_ensemble(path)  # any other YAML is refused as what it is
        raise InputError(f"{path}: is an ensemble, and this takes one model; give one of its members")
    if isinstance(source, str | Path) and (Path(source) / MODEL_FILE).is_file():
        source = Path(source) / MODEL_FILE
    model = _read(source.path if isinstance(source, ExportedModel) else source, options, data_classes, editable=True)
    if isinstance(model, ExportedModel):
        raise InputError(f"{model.path}: an NCNN file cannot be changed; give the checkpoint or ONNX file it came from")
    model = _finished(model, options, data_classes, model_label(source))
    assert isinstance(model, Model)
    return model


def model_label(source: object) -> str:
    if isinstance(source, ExportedModel | Ensemble):
        return str(source.path)
    if is_module(source):
        return type(source).__name__
    return "the model" if isinstance(source, Model) else str(source)


def _finished(model: AnyModel, options: LoadOptions, data_classes: Sequence[str], label: str) -> AnyModel:
    from compress.loaders.stated import kept_classes, stated_spec

    model = replace(model, spec=stated_spec(model.spec, options, data_classes, label))
    try:
        if isinstance(model, Model):
            from compress.model.checking import check_model

            check_model(model)
        return kept_classes(model, options, data_classes, label)
    except GraphError as error:
        raise InputError(f"{label}: {error}") from error


def _read(source: Any, options: LoadOptions, data_classes: Sequence[str], editable: bool = False) -> AnyModel:
    if is_module(source):
        from compress.loaders.user_modules import load_module

        return load_module(source, options, model_label(source))
    if isinstance(source, str) and not Path(source).exists():
        library, colon, name = source.partition(":")
        if colon and library in ("timm", "torchvision"):
            from compress.loaders.libraries import load_timm, load_torchvision

            return (load_timm if library == "timm" else load_torchvision)(name, options)
        if colon and library == "zoo":
            from compress.loaders.zoo_models import load_zoo

            return load_zoo(name, options, data_classes)
        if _FACTORY.fullmatch(source):
            from compress.loaders.user_modules import load_factory

            return load_factory(source, options)
    if not isinstance(source, str | os.PathLike | AnyModel):
        raise InputError(f"a {type(source).__name__} is not a model; give a path, a name or a torch.nn.Module")
    if options.weights is not None:
        raise InputError(
            f"{model_label(source)}: has its own weights; --weights is for timm:NAME, torchvision:NAME or a factory"
        )
    return source if isinstance(source, AnyModel) else _read_path(Path(source), options, editable)


def _read_path(path: Path, options: LoadOptions, editable: bool) -> AnyModel:
    if path.is_dir():
        found = [path / name for name in (PARAM_FILE, part_file(PARAM_FILE, MAIN)) if (path / name).is_file()]
        if not found:
            raise InputError(f"{path}: is a folder without {PARAM_FILE}")
        path = found[0]
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    suffix = path.suffix.lower()
    check_files([path], path)
    if suffix == ".param":
        model = open_ncnn(path, options.size)
        check_files(model.files, path)
        return model
    if suffix == ".onnx" and editable:
        from compress.loaders.importing import load_onnx

        return load_onnx(path, options)
    if suffix == ".onnx":
        from compress.loaders.onnx_files import open_onnx

        return open_onnx(path, options)
    if suffix == ".safetensors":
        from compress.model.file import read_model

        return read_model(path)
    if suffix in (".pt", ".pth"):
        from compress.loaders.yolo import load_yolo

        return load_yolo(path, options.size)
    if suffix == ".ckpt":
        raise InputError(f"{path}: holds weights without a network; name it, as in: timm:resnet18 --weights {path}")
    raise InputError(f"{path}: is not a model; expected .pt, .safetensors, .onnx, .param, .yaml or an output folder")
