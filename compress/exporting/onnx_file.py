"""The simplified ONNX file."""

from pathlib import Path

import onnx

from compress.errors import ToolError
from compress.exporting.helpers import SIMPLIFIER, helper
from compress.exporting.onnx_graph import OPSET, to_onnx
from compress.formats.exported import ExportedModel
from compress.model.graph import INPUT
from compress.model.model import Model


def write_onnx(model: Model, path: Path) -> ExportedModel:
    onnx.save(to_onnx(model.graph, model.spec), path)
    with helper(SIMPLIFIER) as child:
        child.call("compress.exporting.onnx_file:simplify_in_place", path)
    return ExportedModel("onnx", path, model.spec, INPUT, model.graph.outputs)


def simplify_in_place(path: Path) -> None:
    import onnxsim

    simplified, _ = onnxsim.simplify(onnx.load(path))
    opsets = {entry.domain: entry.version for entry in simplified.opset_import}
    if opsets.get("") != OPSET:
        raise ToolError(f"onnxsim wrote opset {opsets.get('')} instead of {OPSET}")
    onnx.checker.check_model(simplified)
    onnx.save(simplified, path)
