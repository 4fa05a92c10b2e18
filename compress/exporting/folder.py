"""An output folder: the model, its ONNX and NCNN files, and the manifest."""

import shutil
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from compress.data.synthetic import sample_frame
from compress.exporting.ncnn_file import write_ncnn
from compress.exporting.onnx_file import write_onnx
from compress.exporting.overflow import guard_against_overflow
from compress.exporting.verify import Reference, keeps_other_sizes
from compress.formats.ensemble import ENSEMBLE_FILE, MEMBER_FOLDERS
from compress.formats.exported import (
    BIN_FILE,
    MANIFEST_FILE,
    METADATA_FILE,
    MODEL_FILE,
    ONNX_FILE,
    PARAM_FILE,
    ExportedModel,
    part_file,
)
from compress.formats.manifest import GraphEntry, Manifest, NetworkFiles, Postprocessing, read_manifest
from compress.formats.ncnn_forms import EXACT_FORMS, quicken
from compress.model.file import save_model
from compress.model.fusing import fuse
from compress.model.graph import INPUT
from compress.model.model import MAIN, Model
from compress.model.network import infer_shapes
from compress.model.spec import Spec
from compress.model.stages import REGIONS, split_stages, stage_specs
from compress.runtimes import default_threads, start_runtime
from compress.support.files import write_text
from compress.support.progress import say
from compress.tasks.preprocess import prepare

# Without its .param a folder is no model, so that file is the last to come and the first to go.
EXPORTED_FILES = (MODEL_FILE, ONNX_FILE, BIN_FILE, MANIFEST_FILE, PARAM_FILE)


@dataclass(frozen=True)
class Export:
    onnx: ExportedModel
    ncnn: ExportedModel
    onnx_error: float  # relative L2 error against the source
    ncnn_error: float


@dataclass(frozen=True)
class _Stage:
    export: Export
    entry: GraphEntry
    fp16_weights: bool
    takes_other_sizes: bool


def write_export(model: Model, folder: Path, pictures: Sequence[Path] = (), forms: Collection[str] = ()) -> Export:
    """Write and verify every file in a scratch folder, ready for `publish`.

    Real `pictures` join the made-up ones in the search for layers that would overflow in FP16.
    The NCNN layers take the quicker `forms` once they are verified; the caller must score the result.
    """
    model = fuse(model)
    save_model(model, folder / MODEL_FILE)
    stages = [_write_stage(model, part, folder, pictures, forms) for part in stage_specs(model.spec)]
    exports, spec = [stage.export for stage in stages], model.spec
    if not stages[0].takes_other_sizes:
        spec = spec.model_copy(update={"size_multiple": None})
    manifest = Manifest(
        task=spec.task,
        spec=spec,
        postprocessing=Postprocessing() if spec.task == "detect" else None,
        precision="fp16" if all(stage.fp16_weights for stage in stages) else "fp32",
        quick_forms=tuple(sorted(forms)),
        graphs=tuple(stage.entry for stage in stages),
        tools={name: version(name) for name in ("compress-kit", "onnx", "onnxsim", "pnnx", "ncnn")},
    )
    write_text(folder / MANIFEST_FILE, manifest.model_dump_json(indent=2) + "\n")
    return Export(
        _joined([export.onnx for export in exports], model.spec),
        _joined([export.ncnn for export in exports], model.spec),
        max(export.onnx_error for export in exports),
        max(export.ncnn_error for export in exports),
    )


def write_unchecked_ncnn(model: Model, folder: Path, forms: Collection[str] = ()) -> ExportedModel:
    """Only the networks, for measuring a model that will not be handed over."""
    networks = []
    for part, stage in split_stages(model).items():
        onnx = write_onnx(stage, folder / part_file(ONNX_FILE, part))
        networks.append(write_ncnn(onnx, folder / part_file(PARAM_FILE, part)))
        quicken(networks[-1], forms)
    return _joined(networks, model.spec)


def exported_files(folder: Path) -> tuple[str, ...]:
    """The names of a finished export's files, in the order of EXPORTED_FILES."""
    parts = [graph.name for graph in read_manifest(folder / MANIFEST_FILE).graphs]
    return EXPORTED_FILES if len(parts) == 1 else _staged_files(parts)


def publish(scratch: Path, folder: Path) -> None:
    """Move a finished export into place. At no moment does the folder hold files of two different models."""
    names = exported_files(scratch)
    folder.mkdir(exist_ok=True)
    withdraw(folder)
    for name in MEMBER_FOLDERS:
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in names:
        (scratch / name).replace(folder / name)


def withdraw(folder: Path) -> None:
    models = [*_staged_files([MAIN, REGIONS]), *EXPORTED_FILES]
    for name in (ENSEMBLE_FILE, part_file(PARAM_FILE, MAIN), *reversed(models), METADATA_FILE):
        (folder / name).unlink(missing_ok=True)


def _staged_files(parts: Sequence[str]) -> tuple[str, ...]:
    networks = [part_file(name, part) for part in reversed(parts) for name in (ONNX_FILE, BIN_FILE, PARAM_FILE)]
    return (MODEL_FILE, MANIFEST_FILE, *networks)


def _write_stage(whole: Model, part: str, folder: Path, pictures: Sequence[Path], forms: Collection[str]) -> _Stage:
    stages = split_stages(whole)
    model = stages[part]
    onnx_path, param = (
        folder / (part_file(name, part) if len(stages) > 1 else name) for name in (ONNX_FILE, PARAM_FILE)
    )
    # The main graph's file carries the whole model's spec, by which it is opened.
    onnx = replace(write_onnx(whole if part == MAIN else model, onnx_path), spec=model.spec)
    with ThreadPoolExecutor(1) as pool:
        converting, reference = pool.submit(write_ncnn, onnx, param), Reference(model)
        reference.allow_fp16_weights()
        onnx_error = reference.verify(onnx, _to_onnx)
    ncnn = converting.result()
    ncnn_error = reference.faithful_error(ncnn)
    fp16_weights = ncnn_error is not None
    if ncnn_error is None:
        # pnnx turns weights under 6e-5 into zeros, and those over 65504 into infinities.
        ncnn = write_ncnn(onnx, param, fp16_weights=False)
        ncnn_error = reference.verify(ncnn, _to_ncnn)
        say("The weights do not survive FP16, so the NCNN file holds them in FP32, at twice the size.")
    takes_other_sizes = part != MAIN or not (model.spec.size_multiple and _reshapes(model))
    takes_other_sizes = takes_other_sizes or keeps_other_sizes(model, ncnn)
    quicken(ncnn, forms)
    if not EXACT_FORMS.issuperset(forms):
        ncnn_error = reference.allow_error_of(ncnn)
    elif forms:
        ncnn_error = reference.verify(ncnn, _to_ncnn)
    scanned = ncnn if part == MAIN else _fed_like_features(ncnn, stages[MAIN])
    fp32_layers = guard_against_overflow(scanned, pictures)
    if fp32_layers:
        say(f"Kept in FP32, as they could overflow in a phone's FP16: {len(fp32_layers)} of the NCNN layers.")
        ncnn_error = reference.verify(ncnn, _to_ncnn)
    shapes = infer_shapes(model.graph, model.spec.input_size)
    entry = GraphEntry(
        name=part,
        ncnn=_network_files(ncnn),
        onnx=_network_files(onnx),
        input_shape=shapes[INPUT][1:],
        output_shapes=tuple(shapes[name][1:] for name in model.graph.outputs),
        fp32_layers=fp32_layers,
    )
    return _Stage(Export(onnx, ncnn, onnx_error, ncnn_error), entry, fp16_weights, takes_other_sizes)


def _fed_like_features(second: ExportedModel, first: Model) -> ExportedModel:
    """Pictures stand in for the second stage's input, so they are scaled to the range of the first's features."""
    features = start_runtime(first, default_threads())(prepare(sample_frame(), first.spec)[0])[-1]
    deviation = 128 / max(float(abs(features).max()), 1e-6)
    scaling = second.spec.preprocessing.model_copy(update={"mean": (128.0,) * 3, "std": (deviation,) * 3})
    return replace(second, spec=second.spec.model_copy(update={"preprocessing": scaling}))


def _joined(networks: Sequence[ExportedModel], spec: Spec) -> ExportedModel:
    return replace(networks[0], spec=spec, second_stage=networks[1] if len(networks) > 1 else None)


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
