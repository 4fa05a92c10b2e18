"""An ensemble's YAML, and the members that it names."""

import os
from collections.abc import Callable
from pathlib import Path

from compress.data.classes import match_names
from compress.errors import InputError
from compress.formats.ensemble import ENSEMBLE_FILE, Ensemble, EnsembleFile, read_ensemble
from compress.loaders.options import AnyModel
from compress.model.spec import EnsembleHead, Member, Spec


def ensemble_file(source: object) -> Path | None:
    """The YAML, if MODEL is an ensemble or a folder with one."""
    if isinstance(source, Ensemble):
        return source.path
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source) if Path(source).suffix.lower() in (".yaml", ".yml") else Path(source) / ENSEMBLE_FILE
    return path if os.path.isfile(path) else None  # noqa: PTH113 (names may be too long for Path)


def member_sources(path: Path, listed: EnsembleFile) -> list[str]:
    """Each member as a MODEL. It is a path or a zoo name, never a factory: a file must not run code."""
    sources = []
    for entry in listed.members:
        place = os.path.abspath(path.parent / os.path.expanduser(entry.model.replace("\\", "/")))  # noqa: PTH100, PTH111
        if ensemble_file(place):
            raise InputError(f"{path}: its member {entry.model} is a YAML or an ensemble; list the models themselves")
        if os.path.exists(place):  # noqa: PTH110
            sources.append(place)
        elif entry.model.startswith("zoo:"):
            sources.append(entry.model)
        else:
            raise InputError(f"{path}: its member {entry.model} does not exist; paths start from this file's folder")
    return sources


def open_ensemble(path: Path, open_member: Callable[[str], AnyModel]) -> Ensemble:
    listed = read_ensemble(path)
    models, members = [], []
    for entry, source in zip(listed.members, member_sources(path, listed), strict=True):
        model, label = open_member(source), f"{path}: its member {entry.model}"
        assert not isinstance(model, Ensemble)
        if model.spec.task != "detect":
            raise InputError(f"{label} is not a detector, and only boxes are fused")
        models.append(model)
        class_ids = _class_ids(model.spec, models[0].spec, label)
        members.append(Member(spec=model.spec, weight=entry.weight, class_ids=class_ids))
    head = EnsembleHead(members=tuple(members), iou=listed.iou)
    return Ensemble(path, tuple(models), models[0].spec.model_copy(update={"head": head, "size_multiple": None}))


def _class_ids(own: Spec, first: Spec, label: str) -> tuple[int, ...]:
    try:
        found = [index for index in match_names(own.classes, first.classes, label) if index is not None]
    except InputError:
        found = []
    if not len(found) == len(own.classes) == len(first.classes):
        example = min(set(own.classes) ^ set(first.classes), default=own.classes[0])
        raise InputError(f"{label} has other classes than the first member: only one of the two has {example}")
    return tuple(found)
