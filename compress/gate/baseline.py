"""The baseline file: a model's figures, and the conditions that they hold under."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from compress.errors import InputError
from compress.support.documents import Record, check_version, parse_json, validate
from compress.support.files import read_text, write_text

FORMAT = "compress-baseline"
VERSION = 1
MAX_BYTES = 1_000_000  # a baseline takes about 1,000


class Scores(Record):
    metrics: dict[Literal["map50", "map50_95", "top1"], Annotated[float, Field(ge=0, le=1)]]
    images: PositiveInt
    data_digest: str  # of the pictures and labels, wherever they lie


class Figures(Record):
    """What holds on every machine."""

    runtime: Literal["ncnn", "onnxruntime", "torch"]
    input: tuple[PositiveInt, PositiveInt]
    params: NonNegativeInt
    size_mb: NonNegativeFloat
    gflops: NonNegativeFloat
    accuracy: Scores | None = None


class Timing(Record):
    """What holds only on the machine that measured it."""

    latency_ms: PositiveFloat
    ram_mb: PositiveFloat
    yardstick_ms: PositiveFloat
    threads: Annotated[int, Field(ge=1, le=256)]
    machine: dict[str, str]


class Baseline(Record):
    format: Literal["compress-baseline"] = "compress-baseline"
    version: Literal[1] = 1
    model: Figures
    timing: Timing


def read_baseline(path: Path) -> Baseline:
    if _is_blank(path):
        raise InputError(f"{path}: {'is empty' if path.exists() else 'no such file'}; record it with --update")
    return validate(Baseline, _read_document(path), path)


def check_replaceable(path: Path) -> None:
    """Only a baseline, even one with a damaged figure, or an empty file may be written over."""
    if _is_blank(path):
        return
    try:
        _read_document(path)
    except InputError as error:
        raise InputError(f"{error}. --update leaves it alone; remove it or choose another file") from error


def write_baseline(path: Path, baseline: Baseline) -> None:
    write_text(path.resolve(), json.dumps(baseline.model_dump(exclude_none=True), indent=2, ensure_ascii=False) + "\n")


def _is_blank(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def _read_document(path: Path) -> Any:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is not a {FORMAT} file")
    text = read_text(path)
    if re.search(r"^<{7} ", text, re.MULTILINE):
        raise InputError(f"{path}: holds an unresolved merge conflict")
    document = parse_json(text, path)
    check_version(document, FORMAT, VERSION, path)
    return document
