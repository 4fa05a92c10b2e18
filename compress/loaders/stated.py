"""Applying what the user says about a model: its class names, its preprocessing, the classes to keep."""

import os
from collections.abc import Sequence
from pathlib import Path

from compress.data.classes import are_placeholders, find_classes, match_names
from compress.data.imagenet import imagenet_names
from compress.errors import InputError
from compress.loaders.options import AnyModel, LoadOptions
from compress.model.model import Model
from compress.model.spec import Spec
from compress.model.subsetting import keep_classes
from compress.support.files import read_text


def stated_spec(spec: Spec, options: LoadOptions, data_classes: Sequence[str], label: str) -> Spec:
    spec = spec.model_copy(update={"preprocessing": options.preprocessing(spec.preprocessing)})
    if options.raw_outputs:
        spec = spec.undecoded()
    classes = spec.classes
    if options.classes not in (None, len(classes)):
        raise InputError(f"{label}: has {len(classes)} classes, but --classes says {options.classes}")
    if options.class_names is not None:
        classes = read_names(options.class_names)
        if spec.task == "raw":
            raise InputError(f"{label}: its outputs are not decoded, so --class-names has nothing to name")
        if len(classes) != len(spec.classes):
            raise InputError(f"{label}: has {len(spec.classes)} classes, but --class-names gives {len(classes)}")
    elif are_placeholders(classes) and len(classes) == len(data_classes) and set(classes) != set(data_classes):
        classes = tuple(data_classes)
    return spec.model_copy(update={"classes": classes}).resized(options.size, label)


def kept_classes(model: AnyModel, options: LoadOptions, data_classes: Sequence[str], label: str) -> AnyModel:
    if options.keep_classes is None:
        return model
    classes = model.spec.classes
    if not classes:
        raise InputError(f"{label}: its outputs are not decoded, so --keep-classes has no classes to choose from")
    if options.keep_classes != "data":
        ids = find_classes(_listed(options.keep_classes, classes), classes, "--keep-classes")
    elif data_classes:
        matched = match_names(data_classes, classes, "--keep-classes data")
        ids = list(dict.fromkeys(index for index in matched if index is not None))
    else:
        raise InputError("--keep-classes data: needs labelled data, given with --data; or list the classes")
    if len(ids) < 2 and model.spec.task == "classify":
        raise InputError("--keep-classes: a classifier needs at least two classes to choose between")
    if ids == list(range(len(classes))):
        return model
    if isinstance(model, Model):
        return keep_classes(model, ids)
    if len(ids) < len(classes):
        raise InputError(
            f"{label}: an exported file runs with all its classes; make one with fewer: "
            "compress export MODEL --keep-classes NAMES -o DIR"
        )
    return model


def _listed(value: str | Sequence[str | int], known: Sequence[str] = ()) -> list[str]:
    if isinstance(value, str):
        value = [value] if value in known else value.replace("\uff0c", ",").split(",")
    return [name for item in value if (name := str(item).strip())]


def read_names(value: str | Path | Sequence[str]) -> tuple[str, ...]:
    if value == "imagenet":
        return imagenet_names()
    if isinstance(value, Path) or (isinstance(value, str) and ("," not in value and value.endswith(".txt"))):
        return tuple(_listed(read_text(Path(value)).splitlines()))
    if isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113 (a list may be too long for Path)
        return read_names(Path(value))
    return tuple(_listed(value))
