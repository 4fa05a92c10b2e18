"""An output folder: the model, its ONNX and NCNN files, and the manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from compress.exporting.ncnn_file import write_ncnn
from compress.exporting.onnx_file import write_onnx
from compress.exporting.overflow import guard_against_overflow
from compress.exporting.verify import faithful_error, keeps_other_sizes, verify
from compress.formats.exported import (
    BIN_FILE,
    MANIFEST_FILE,
    METADATA_FILE,
    MODEL_FILE,
    ONNX_FILE,
    PARAM_FILE,
    ExportedModel,
)
from compress.formats.manifest import GraphEntry, Manifest, NetworkFiles, Postprocessing
from compress.model.file import save_model
from compress.model.fusing import fuse
from compress.model.model import MAIN, Model
from compress.model.network import infer_shapes
from compress.support.files import write_text
from compress.support.progress import say

# Without its .param a folder is no model, so that file is the last to come and the first to go.
EXPORTED_FILES = (MODEL_FILE, ONNX_FILE, BIN_FILE, MANIFEST_FILE, PARAM_FILE)


@dataclass(frozen=True)
class Export:
    onnx: ExportedModel
    ncnn: ExportedModel
    onnx_error: float  # relative L2 error against the source
    ncnn_error: float


def write_export(model: Model, folder: Path, pictures: Sequence[Path] = ()) -> Export:
    """Write and verify every file in a scratch folder, ready for `publish`.

    Real `pictures` join the made-up ones in the search for layers that would overflow in FP16.
    """
    model = fuse(model)
    save_model(model, folder / MODEL_FILE)
    onnx = _to_onnx(model, folder)
    onnx_error = verify(model, onnx, _to_onnx)
    ncnn = write_ncnn(onnx, folder / PARAM_FILE)
    ncnn_error = faithful_error(model, ncnn)
    fp16_weights = ncnn_error is not None
    if ncnn_error is None:
        # pnnx turns weights under 6e-5 into zeros, and those over 65504 into infinities.
        ncnn = write_ncnn(onnx, folder / PARAM_FILE, fp16_weights=False)
        ncnn_error = verify(model, ncnn, _to_ncnn)
        say("The weights do not survive FP16, so the NCNN file holds them in FP32, at twice the size.")
    fp32_layers = guard_against_overflow(ncnn, pictures)
    if fp32_layers:
        say(f"Kept in FP32, as they could overflow in a phone's FP16: {len(fp32_layers)} of the NCNN layers.")
        ncnn_error = verify(model, ncnn, _to_ncnn)
    spec = model.spec
    if spec.size_multiple and _reshapes(model) and not keeps_other_sizes(model, ncnn):
        spec = spec.model_copy(update={"size_multiple": None})
    shapes = infer_shapes(model.graph, spec.input_size)
    graph = GraphEntry(
        name=MAIN,
        ncnn=_network_files(ncnn),
        onnx=_network_files(onnx),
        output_shapes=tuple(shapes[name][1:] for name in model.graph.outputs),
        fp32_layers=fp32_layers,
    )
    manifest = Manifest(
        task=spec.task,
        spec=spec,
        postprocessing=Postprocessing() if spec.task == "detect" else None,
        precision="fp16" if fp16_weights else "fp32",
        graphs=(graph,),
        tools={name: version(name) for name in ("compress-kit", "onnx", "onnxsim", "pnnx", "ncnn")},
    )
    write_text(folder / MANIFEST_FILE, manifest.model_dump_json(indent=2) + "\n")
    return Export(onnx, ncnn, onnx_error, ncnn_error)


def publish(scratch: Path, folder: Path) -> None:
    """Move a finished export into place. At no moment does the folder hold files of two different models."""
    folder.mkdir(exist_ok=True)
    withdraw(folder)
    for name in EXPORTED_FILES:
        (scratch / name).replace(folder / name)


def withdraw(folder: Path) -> None:
    for name in (*reversed(EXPORTED_FILES), METADATA_FILE):
        (folder / name).unlink(missing_ok=True)


def _to_onnx(model: Model, folder: Path) -> ExportedModel:
    return write_onnx(model, folder / ONNX_FILE)


def _to_ncnn(model: Model, folder: Path) -> ExportedModel:
    return write_ncnn(_to_onnx(model, folder), folder / PARAM_FILE, fp16_weights=False)


def _reshapes(model: Model) -> bool:
    """pnnx may write these with the sizes that it saw."""
    return any(node.op in ("reshape", "reshape_like", "channel_shuffle") for node in model.graph.nodes)


def _network_files(exported: ExportedModel) -> NetworkFiles:
    files = tuple(path.name for path in exported.files)
    return NetworkFiles(files=files, input=exported.input, outputs=exported.outputs)
