"""The simplified ONNX file."""

from functools import partial
from pathlib import Path

import onnx

from compress.errors import ToolError
from compress.exporting.helpers import SIMPLIFIER, helper
from compress.exporting.onnx_graph import OPSET, to_onnx
from compress.formats.exported import ExportedModel
from compress.model.graph import INPUT
from compress.model.model import Model


def write_onnx(model: Model, path: Path) -> ExportedModel:
    with helper(SIMPLIFIER) as child:
        onnx.save(to_onnx(model.graph, model.spec, partial(child.call, f"{__name__}:simplify")), path)
    return ExportedModel("onnx", path, model.spec, INPUT, model.graph.outputs)


def simplify(proto: onnx.ModelProto) -> onnx.ModelProto:
    import onnxsim

    simplified, _ = onnxsim.simplify(proto)
    opsets = {entry.domain: entry.version for entry in simplified.opset_import}
    if opsets.get("") != OPSET:
        raise ToolError(f"onnxsim wrote opset {opsets.get('')} instead of {OPSET}")
    onnx.checker.check_model(simplified)
    return simplified
