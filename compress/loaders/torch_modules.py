"""Any torch module, by way of ONNX."""

import copy
import io
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from compress.errors import InputError
from compress.loaders.importing import first_line, import_model
from compress.loaders.limits import check_size
from compress.loaders.onnx_files import describe
from compress.loaders.options import LoadOptions
from compress.model.graph import Array
from compress.model.model import Model
from compress.model.spec import Preprocessing, Size, format_size
from compress.support.progress import say

DEFAULT_SIZE = (224, 224)
_OPSET = 17


def check_module_size(module: nn.Module, label: object) -> None:
    check_size(4 * sum(tensor.numel() for tensor in (*module.parameters(), *module.buffers())), label)


def private_copy(module: nn.Module, label: object) -> nn.Module:
    """The user's own module keeps its mode, device and weights."""
    check_module_size(module, label)
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(module, "_orig_mod"):
        module = next(module.children())
    try:
        return copy.deepcopy(module)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{label}: cannot be copied: {first_line(error)}") from error


def capture(
    module: nn.Module,
    options: LoadOptions,
    label: object,
    size: Size | None = None,
    preprocessing: Preprocessing | None = None,
    classes: tuple[str, ...] = (),
) -> Model:
    """The size, preprocessing and classes are those that the module's library states, if it does."""
    if not (options.size or size):
        say(f"{label} stores no input size; using {DEFAULT_SIZE[0]}. Set another with --imgsz.")
    size = options.size or size or DEFAULT_SIZE
    module = module.cpu().float().eval()
    proto = _trace(module, size, label)

    @torch.no_grad()
    def run(batch: Array) -> list[Array]:
        return [output.numpy() for output in _tensors(module(torch.tensor(batch)))]

    described = describe(proto, options, label, preprocessing)
    if classes and len(classes) == len(described.spec.classes):
        described = replace(described, spec=described.spec.model_copy(update={"classes": classes}))
    return import_model(proto, replace(described, resizable=True), label, run)


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Mapping | list | tuple):
        return [
            tensor for item in (value.values() if isinstance(value, Mapping) else value) for tensor in _tensors(item)
        ]
    return [value] if isinstance(value, Tensor) else []


def _trace(module: nn.Module, size: Size, label: object) -> onnx.ModelProto:
    example, stream = torch.zeros(1, 3, *size), io.BytesIO()
    try:
        with torch.no_grad():
            found = _tensors(module(example))
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{label}: does not run on a 1x3x{format_size(size)} input: {first_line(error)}") from error
    if not found:
        raise InputError(f"{label}: returns no tensors")
    hook = module.register_forward_hook(lambda _module, _inputs, outputs: tuple(_tensors(outputs)))
    try:
        # The tracing exporter is several times quicker than the dynamo one and keeps the layers' names.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(module, (example,), stream, dynamo=False, opset_version=_OPSET)  # type: ignore[arg-type]
    except Exception as error:
        raise InputError(f"{label}: cannot be traced: {first_line(error)}") from error
    finally:
        hook.remove()
    return onnx.load_from_string(stream.getvalue())
