"""An ONNX file in onnxruntime on the CPU."""

from pathlib import Path

from compress.formats.exported import ExportedModel
from compress.loaders.onnx_session import OnnxFile, Session
from compress.model.graph import Array


class OnnxRuntime:
    def __init__(self, model: ExportedModel, threads: int) -> None:
        source: Path | bytes = model.path
        if isinstance(model, OnnxFile) and model.altered:
            from compress.loaders.onnx_proto import cut, read_onnx  # the onnx package would add to every file's RAM

            source = cut(read_onnx(model.path)[0], model.outputs).SerializeToString()
        self._session, self._outputs = Session(source, model.path, threads), model.outputs

    def __call__(self, pixels: Array) -> list[Array]:
        outputs = self._session(pixels[None], self._outputs)
        return [output[0] if output.shape[:1] == (1,) else output for output in outputs]
