"""Reading YAML and JSON into validated records, with errors that name the file and the key."""

import json
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from compress.errors import InputError
from compress.support.files import read_text


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


RecordT = TypeVar("RecordT", bound=BaseModel)


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error


def parse_json(text: str, source: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: is not valid JSON: {error}") from error


def validate(kind: type[RecordT], document: Any, source: object) -> RecordT:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            cause = f"unknown key; the keys are {', '.join(kind.model_fields)}"
        raise InputError(f"{source}: {key + ': ' if key else ''}{cause}") from error


def check_version(document: Any, format_name: str, newest: int, source: object) -> None:
    """Every stored format of ours starts with its name and version."""
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise InputError(f"{source}: is not a {format_name} file")
    version = document.get("version")
    if isinstance(version, int) and version > newest:
        raise InputError(f"{source}: has format version {version}, this compress reads {newest}; upgrade compress")
