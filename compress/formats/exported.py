"""An ONNX or NCNN file together with what its inputs and outputs mean."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from compress.errors import InputError
from compress.model.model import MAIN
from compress.model.spec import Spec
from compress.model.stages import REGIONS

MODEL_FILE = "model.safetensors"
ONNX_FILE = "model.onnx"
PARAM_FILE = "model.ncnn.param"
BIN_FILE = "model.ncnn.bin"
MANIFEST_FILE = "model.json"
METADATA_FILE = "metadata.yaml"  # of the Ultralytics layout
ONNX_SPEC_KEY = "compress_spec"


def part_file(name: str, part: str) -> str:
    """What one of these files is called for a graph among several: model.onnx becomes model.main.onnx."""
    return name.replace(".", f".{part}.", 1)


def second_stage_path(first: Path, suffix: str) -> Path:
    path = first.with_name(f"{first.name.removesuffix(suffix).removesuffix(f'.{MAIN}')}.{REGIONS}{suffix}")
    if not path.is_file():
        raise InputError(f"{first}: its second stage, {path.name}, is not beside it")
    return path


@dataclass(frozen=True)
class ExportedModel:
    format: Literal["ncnn", "onnx"]
    path: Path  # the .param or the .onnx
    spec: Spec
    input: str
    outputs: tuple[str, ...]
    second_stage: "ExportedModel | None" = field(default=None, kw_only=True)

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path, self.path.with_suffix(".bin")) if self.format == "ncnn" else (self.path,)

    @property
    def size_mb(self) -> float:
        own = sum(path.stat().st_size for path in self.files) / 1e6
        return own + (self.second_stage.size_mb if self.second_stage else 0)
