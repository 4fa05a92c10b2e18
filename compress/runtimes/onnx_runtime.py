"""An ONNX file in onnxruntime on the CPU."""

import onnxruntime

from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.model.graph import Array


class OnnxRuntime:
    def __init__(self, model: ExportedModel, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Threads that spin after a run would take the cores from decoding, or from the next model timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._model = model
        try:
            self._session = onnxruntime.InferenceSession(model.path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{model.path}: onnxruntime cannot load it: {error}") from error

    def __call__(self, pixels: Array) -> list[Array]:
        outputs = self._session.run(self._model.outputs, {self._model.input: pixels[None]})
        return [output[0] if output.shape[:1] == (1,) else output for output in outputs]
