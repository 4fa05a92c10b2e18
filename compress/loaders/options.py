"""What a user can say about a model besides its name."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from compress.errors import InputError
from compress.formats.ensemble import Ensemble
from compress.formats.exported import ExportedModel
from compress.model.model import Model
from compress.model.spec import Preprocessing, Size, parse_size
from compress.support.documents import validate

if TYPE_CHECKING:
    from torch import nn

AnyModel = Model | ExportedModel | Ensemble
ModelSource: TypeAlias = Union[str, Path, AnyModel, "nn.Module"]
Numbers = str | float | Sequence[float]


@dataclass(frozen=True)
class LoadOptions:
    imgsz: int | str | Size | None = None
    weights: str | Path | None = None
    keep_classes: str | Sequence[str | int] | None = None
    class_names: str | Path | Sequence[str] | None = None
    raw_outputs: bool = False
    mean: Numbers | None = None
    std: Numbers | None = None
    color: str | None = None
    resize: str | None = None
    crop_fraction: float | None = None
    classes: int | None = None  # how many a zoo model gets

    @property
    def size(self) -> Size | None:
        return None if self.imgsz is None else parse_size(self.imgsz)

    @property
    def states_scaling(self) -> bool:
        return self.mean is not None or self.std is not None

    def preprocessing(self, default: Preprocessing) -> Preprocessing:
        """`default`, with whatever the user stated in its place."""
        stated: dict[str, Any] = {key: getattr(self, key) for key in ("color", "resize", "crop_fraction")}
        scaling = {key: _three(key, value) for key in ("mean", "std") if (value := getattr(self, key)) is not None}
        numbers = [abs(number) for triple in scaling.values() for number in triple]
        if any(0 < number < 1 for number in numbers):  # as torchvision and timm write them
            if max(numbers) > 1:
                raise InputError("--mean and --std: give both for pixels from 0 to 1, or both for 0 to 255")
            scaling = {key: [255 * number for number in triple] for key, triple in scaling.items()}
        changes = {key: value for key, value in stated.items() if value is not None} | scaling
        return validate(Preprocessing, default.model_dump() | changes, "the stated preprocessing")


def _three(option: str, value: Numbers) -> list[float]:
    parts: Iterable[Any] = re.split(r"[\s,]+", value.strip("[]() ")) if isinstance(value, str) else [value]
    try:
        numbers = [float(part) for part in (parts if isinstance(value, str | int | float) else value)]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in (1, 3) or not all(map(math.isfinite, numbers)):
        raise InputError(f"--{option} {value}: expected one number, or three with commas between them")
    return numbers * (3 // len(numbers))


def is_module(source: object) -> bool:
    """Whether it is a torch module, without importing torch to find out."""
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(source).__mro__)


def as_sources(models: Any) -> list[ModelSource]:
    """One model or several, as a list. An `nn.Sequential` is one model, though it can be iterated."""
    return [models] if isinstance(models, str | os.PathLike | AnyModel) or is_module(models) else list(models)


def source_paths(source: ModelSource, options: LoadOptions) -> list[Path]:
    """The user's files behind a model, which no command may write over."""
    named = [Path(name) for name in (source, options.weights, options.class_names) if isinstance(name, str | Path)]
    files = _opened_files(source)
    return [*files, *(path for path in named if os.path.exists(path))]  # noqa: PTH110 (names may be too long for Path)


def _opened_files(model: object) -> list[Path]:
    if isinstance(model, Ensemble):
        return [model.path, *(path for member in model.members for path in _opened_files(member))]
    return [*model.files, *_opened_files(model.second_stage)] if isinstance(model, ExportedModel) else []
