"""The NCNN FP16 files, converted from ONNX by pnnx."""

import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compress.errors import ToolError
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import Layer, fuse_activations, read_param, write_param

_PRODUCT = {0: "2"}
_GATES: dict[tuple[str, ...], str] = {("Sigmoid",): "Swish", ("Softplus", "TanH"): "Mish"}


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
        layers = fuse_activations(join_gates(read_param(folder / "net.ncnn.param")))
        (folder / "net.ncnn.bin").replace(param.with_suffix(".bin"))
    write_param(param, layers)
    outputs = tuple(f"out{index}" for index in range(len(source.outputs)))
    return ExportedModel("ncnn", param, source.spec, "in0", outputs)


def join_gates(layers: Sequence[Layer]) -> list[Layer]:
    """Split -> Sigmoid -> product with the other copy  becomes  Swish, and likewise Mish.

    pnnx misses these where an addition follows.
    """
    makers = {blob: layer for layer in layers for blob in layer.outputs}
    joined: dict[str, Layer | None] = {}
    for product in (layer for layer in layers if layer.type == "BinaryOp" and layer.params == _PRODUCT):
        split, gate = makers[product.inputs[0]], [makers[product.inputs[1]]]
        if gate[0].type == "TanH":
            gate.insert(0, makers[gate[0].inputs[0]])
        kind = _GATES.get(tuple(layer.type for layer in gate))
        if kind and split is makers[gate[0].inputs[0]] and split.type == "Split":
            copies = tuple(blob for blob in (joined.get(split.name) or split).outputs if blob not in gate[0].inputs)
            joined |= dict.fromkeys(layer.name for layer in gate)
            joined[split.name] = replace(split, outputs=copies)
            joined[product.name] = Layer(kind, product.name, product.inputs[:1], product.outputs)
            if len(split.outputs) == 2:  # even one copy would cost the activation its work in place
                joined |= {split.name: None, product.name: Layer(kind, product.name, split.inputs, product.outputs)}
    return [kept for layer in layers if (kept := joined.get(layer.name, layer))]


def _pnnx_program() -> str:
    # Found without importing the package, which would import torch.
    package = importlib.util.find_spec("pnnx")
    program = package and package.origin and shutil.which("pnnx", path=Path(package.origin).parent)
    if not program:
        raise ToolError("pnnx is not installed; reinstall compress-kit")
    return program
