"""An onnxruntime session on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.model.graph import Array


@dataclass(frozen=True)
class OnnxFile(ExportedModel):
    weight_files: tuple[Path, ...] = ()
    altered: bool = False  # it runs without its own decoding, or at another size than it declares

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path, *self.weight_files)


class Session:
    """Takes and gives FP32 arrays, whatever precision the file computes in."""

    def __init__(self, model: Path | bytes, label: object, threads: int = 1, optimise: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Threads that spin after a run would take the cores from decoding, or from the next model timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._label = label
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{label}: onnxruntime cannot load it: {error}") from error
        picture = self._session.get_inputs()[0]
        self._input = picture.name
        self._dtype = np.float16 if picture.type == "tensor(float16)" else np.float32

    def __call__(self, batch: Array, outputs: Sequence[str] | None = None) -> list[Array]:
        try:
            values = self._session.run(outputs, {self._input: batch.astype(self._dtype, copy=False)})
        except Exception as error:
            size = "x".join(map(str, batch.shape[2:]))
            raise InputError(f"{self._label}: onnxruntime cannot run it at {size}: {error}") from error
        return [value.astype(np.float32) if value.dtype == np.float16 else value for value in map(np.asarray, values)]
