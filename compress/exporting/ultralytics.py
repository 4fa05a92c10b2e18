"""An output folder that apps written for Ultralytics' exports take unchanged."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml

from compress.data.synthetic import sample_frame
from compress.errors import InputError, ToolError
from compress.exporting.decoding import with_decoding
from compress.exporting.folder import Export, write_export
from compress.formats.exported import MANIFEST_FILE, METADATA_FILE, MODEL_FILE, ExportedModel
from compress.formats.manifest import Postprocessing, read_manifest
from compress.formats.ncnn_param import Layer, read_param, unread_blobs, write_param
from compress.model.file import save_model
from compress.model.fusing import fuse
from compress.model.model import Model
from compress.model.spec import AnchorHead, DistanceHead, Preprocessing, Spec
from compress.support.child import Child
from compress.support.files import write_text
from compress.tasks.boxes import find_candidates
from compress.tasks.preprocess import prepare

FOLDER_SUFFIX = "_ncnn_model"  # how Ultralytics tells the format


def check_fits_ultralytics(spec: Spec, source: object) -> None:
    if spec.task != "detect":
        raise InputError(f"{source}: --layout ultralytics is for detectors whose boxes compress can decode")
    if not isinstance(spec.head, AnchorHead | DistanceHead):
        raise InputError(f"{source}: --layout ultralytics is for YOLOs, not for SSD or a two-stage detector")
    if spec.preprocessing != Preprocessing():
        raise InputError(
            f"{source}: takes {spec.preprocessing.summary()}, "
            f"but Ultralytics always gives {Preprocessing().summary()}; leave out --layout ultralytics"
        )


def write_ultralytics_export(model: Model, folder: Path, forms: Collection[str]) -> Export:
    """Like `write_export`, but each network's one output is the decoded table.

    The head's raw maps are converted and verified as outputs too, then left as blobs inside the NCNN network.
    The manifest names those, so the folder still works with compress's own commands and decoder.
    """
    decoded = with_decoding(model)
    outputs = (*decoded.graph.outputs, *model.graph.outputs)
    written = write_export(decoded.with_graph(replace(decoded.graph, outputs=outputs)), folder, forms=forms)
    table, *raw_outputs = written.ncnn.outputs
    layers, raw_blobs = _without_outputs(read_param(written.ncnn.path), raw_outputs)
    if unread_blobs(layers) != (table,):
        raise ToolError(f"pnnx left the outputs {', '.join(unread_blobs(layers))} where Ultralytics takes one")
    write_param(written.ncnn.path, layers)
    ncnn = replace(written.ncnn, spec=model.spec.model_copy(update={"size_multiple": None}), outputs=raw_blobs)
    _check_scores(ncnn, table)

    metadata = _metadata(model.spec)
    write_text(folder / METADATA_FILE, yaml.safe_dump(metadata, sort_keys=False))
    _finish_onnx(written.onnx.path, metadata)
    save_model(fuse(model), folder / MODEL_FILE)
    _describe_raw_maps(folder / MANIFEST_FILE, ncnn.spec, ncnn.outputs)
    return replace(written, ncnn=ncnn)


def _without_outputs(layers: Sequence[Layer], outputs: Sequence[str]) -> tuple[list[Layer], tuple[str, ...]]:
    """Drops the copies that Split layers make of these blobs, and names the blobs that they copied."""
    copied = {blob: layer.inputs[0] for layer in layers if layer.type == "Split" for blob in layer.outputs}
    dropped = copied.keys() & outputs
    kept = [replace(layer, outputs=tuple(blob for blob in layer.outputs if blob not in dropped)) for layer in layers]
    return kept, tuple(copied.get(blob, blob) for blob in outputs)


def _check_scores(ncnn: ExportedModel, table: str) -> None:
    """In the table's relative error, wrong scores would hide behind the far larger coordinates."""
    assert isinstance(ncnn.spec.head, AnchorHead | DistanceHead)
    pixels, _ = prepare(sample_frame(), ncnn.spec)
    with Child("the exported NCNN file") as child:
        everything = replace(ncnn, outputs=(*ncnn.outputs, table))  # computing the table frees the maps
        *maps, rows = child.call("compress.exporting.verify:run_exactly", everything, pixels)
    _, scores, _ = find_candidates(maps, ncnn.spec.head, confidence=-1)
    if not np.allclose(rows[4:].max(0), scores, rtol=1e-2, atol=1e-5):
        raise ToolError("the NCNN file's decoded scores are not those of its raw outputs")


def _metadata(spec: Spec) -> dict[str, Any]:
    assert isinstance(spec.head, AnchorHead | DistanceHead)
    return {
        "description": "Exported by compress",
        "task": "detect",
        "stride": max(spec.head.strides),
        "batch": 1,
        "channels": 3,
        "imgsz": list(spec.input_size),
        "names": dict(enumerate(spec.classes)),
        "end2end": False,
    }


def _finish_onnx(path: Path, metadata: dict[str, Any]) -> None:
    proto = onnx.load(path)
    del proto.graph.output[1:]
    onnx.helper.set_model_props(proto, {key: str(value) for key, value in metadata.items()})
    onnx.save(proto, path)


def _describe_raw_maps(path: Path, spec: Spec, blobs: tuple[str, ...]) -> None:
    manifest = read_manifest(path)
    [graph] = manifest.graphs
    raw = slice(-len(blobs), None)
    changes = {
        "ncnn": graph.ncnn.model_copy(update={"outputs": blobs}),
        "onnx": graph.onnx.model_copy(update={"outputs": graph.onnx.outputs[raw]}),
        "output_shapes": graph.output_shapes[raw],
    }
    described = {"task": spec.task, "spec": spec, "postprocessing": Postprocessing()}
    manifest = manifest.model_copy(update={**described, "graphs": (graph.model_copy(update=changes),)})
    write_text(path, manifest.model_dump_json(indent=2) + "\n")
