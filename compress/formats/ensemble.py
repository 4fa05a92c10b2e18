"""An ensemble: the YAML that names its members, and those members once opened."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, PositiveFloat, model_validator

from compress.formats.exported import ExportedModel
from compress.model.model import Model
from compress.model.spec import Spec
from compress.support.documents import Record, check_version, read_yaml, validate
from compress.support.files import write_text

ENSEMBLE_FILE = "ensemble.yaml"
MAX_MEMBERS = 16
MEMBER_FOLDERS = tuple(f"member{number}" for number in range(1, MAX_MEMBERS + 1))  # within an output folder


class MemberEntry(Record):
    model: Annotated[str, Field(min_length=1, max_length=1000)]
    weight: PositiveFloat = 1.0

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"model": str(value)} if isinstance(value, str | int) else value


class EnsembleFile(Record):
    format: Literal["compress-ensemble"] = "compress-ensemble"
    version: Literal[1] = 1
    members: Annotated[list[MemberEntry], Field(min_length=2, max_length=MAX_MEMBERS)]
    iou: Annotated[float, Field(gt=0, lt=1)] = 0.55  # boxes that overlap by more are fused


@dataclass(frozen=True, eq=False)
class Ensemble:
    path: Path  # the YAML
    members: tuple[Model | ExportedModel, ...]
    spec: Spec


def read_ensemble(path: Path) -> EnsembleFile:
    document = read_yaml(path)
    check_version(document, "compress-ensemble", 1, path)
    return validate(EnsembleFile, document, path)


def write_ensemble(path: Path, ensemble: EnsembleFile) -> None:
    write_text(path, yaml.safe_dump(ensemble.model_dump(), sort_keys=False, allow_unicode=True))
