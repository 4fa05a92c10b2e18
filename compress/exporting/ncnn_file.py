"""The NCNN FP16 files, converted from ONNX by pnnx."""

import importlib.util
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from compress.errors import ToolError
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import ACTIVATION_PARAMS, ACTIVATION_TYPE, Layer, read_param, write_param

_FUSING_LAYERS = {"Convolution", "ConvolutionDepthWise", "InnerProduct"}
_HARDSWISH = "6"


def write_ncnn(source: ExportedModel, param: Path, fp16_weights: bool = True) -> ExportedModel:
    height, width = source.spec.input_size
    # pnnx scatters files beside its input and splits its arguments at commas, so it works on a plain-named copy.
    with tempfile.TemporaryDirectory(dir=param.parent) as scratch:
        folder = Path(scratch)
        shutil.copyfile(source.path, folder / "net.onnx")
        command = [_pnnx_program(), "net.onnx", f"inputshape=[1,3,{height},{width}]", f"fp16={fp16_weights:d}"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if finished.returncode or not (folder / "net.ncnn.param").is_file():
            last_words = " ".join(finished.stderr.strip().splitlines()[-1:])
            raise ToolError(f"pnnx failed (status {finished.returncode}): {last_words}")
        layers = fuse_hardswish(read_param(folder / "net.ncnn.param"))
        (folder / "net.ncnn.bin").replace(param.with_suffix(".bin"))
    write_param(param, layers)
    outputs = tuple(f"out{index}" for index in range(len(source.outputs)))
    return ExportedModel("ncnn", param, source.spec, "in0", outputs)


def fuse_hardswish(layers: list[Layer]) -> list[Layer]:
    """Convolution -> HardSwish  becomes  Convolution with the activation inside, which pnnx leaves undone."""
    # In NCNN a blob has a single reader; Split layers make the copies.
    readers = {layer.inputs[0]: layer for layer in layers if layer.type == "HardSwish"}
    fused, absorbed = [], set()
    for layer in layers:
        activation = readers.get(layer.outputs[0])
        if activation and layer.type in _FUSING_LAYERS and not layer.integer(ACTIVATION_TYPE):
            slope_and_offset = f"2,{activation.params[0]},{activation.params[1]}"
            params = {**layer.params, ACTIVATION_TYPE: _HARDSWISH, ACTIVATION_PARAMS: slope_and_offset}
            fused.append(replace(layer, outputs=activation.outputs, params=params))
            absorbed.add(activation.name)
        elif layer.name not in absorbed:
            fused.append(layer)
    return fused


def _pnnx_program() -> str:
    # Found without importing the package, which would import torch.
    package = importlib.util.find_spec("pnnx")
    program = package and package.origin and shutil.which("pnnx", path=Path(package.origin).parent)
    if not program:
        raise ToolError("pnnx is not installed; reinstall compress-kit")
    return program
