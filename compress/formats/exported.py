"""An ONNX or NCNN file together with what its inputs and outputs mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from compress.model.spec import Spec

MODEL_FILE = "model.safetensors"
ONNX_FILE = "model.onnx"
PARAM_FILE = "model.ncnn.param"
BIN_FILE = "model.ncnn.bin"
MANIFEST_FILE = "model.json"
METADATA_FILE = "metadata.yaml"  # of the Ultralytics layout
ONNX_SPEC_KEY = "compress_spec"


@dataclass(frozen=True)
class ExportedModel:
    format: Literal["ncnn", "onnx"]
    path: Path  # the .param or the .onnx
    spec: Spec
    input: str
    outputs: tuple[str, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path, self.path.with_suffix(".bin")) if self.format == "ncnn" else (self.path,)

    @property
    def size_mb(self) -> float:
        return sum(path.stat().st_size for path in self.files) / 1e6
