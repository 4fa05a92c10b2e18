"""Models as the page runs them: one ONNX file with one output."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from compress.errors import InputError
from compress.exporting.decoding import with_decoding
from compress.exporting.onnx_graph import to_onnx
from compress.exporting.verify import Reference
from compress.formats.exported import ONNX_FILE, ExportedModel
from compress.loaders import load_model, model_label
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.fusing import fuse
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.spec import AnchorHead, DistanceHead, LogitsHead, RawHead


@dataclass(frozen=True)
class AppNetwork:
    name: str
    model: Model

    def write(self, folder: Path) -> Path:
        """A detector gives the table of `with_decoding`, a classifier its logits."""
        model = fuse(self.model)
        if model.spec.task == "detect":
            model = with_decoding(model)
        exported = _write_onnx(model, folder)
        Reference(model).verify(exported, _write_onnx)
        return exported.path


def load_networks(sources: Sequence[ModelSource], options: LoadOptions, names: Sequence[str] = ()) -> list[AppNetwork]:
    """Without `names`, each is named after its file or folder."""
    networks: dict[str, AppNetwork] = {}
    for index, source in enumerate(sources):
        model, label = load_model(source, options), model_label(source)
        _check_runs_in_page(model, label)
        name = names[index] if names else _short_name(label)
        while name in networks:
            name = f"{name} ({index + 1})"
        networks[name] = AppNetwork(name, model)
    return list(networks.values())


def _check_runs_in_page(model: Model, label: str) -> None:
    head = model.spec.head
    if len(model.graphs) > 1:
        raise InputError(
            f"{label}: is {len(model.graphs)} networks, as a two-stage detector is, "
            "and the app runs only models of one network"
        )
    if isinstance(head, RawHead):
        raise InputError(f"{label}: compress does not know what its outputs mean, so the app has nothing to show")
    if not isinstance(head, AnchorHead | DistanceHead | LogitsHead):
        raise InputError(f"{label}: the app cannot decode its {head.kind} head; it runs YOLO detectors and classifiers")


def _short_name(label: str) -> str:
    """The app may be published, so it holds no path of the user's."""
    path = Path(label)
    if not path.exists():
        return label
    path = path.resolve()
    if path.is_dir():
        return path.name
    return path.parent.name if path.stem == "model" else path.stem


def _write_onnx(model: Model, folder: Path) -> ExportedModel:
    # Not simplified, since onnxruntime does that as it loads the file.
    onnx.save(to_onnx(model.graph, model.spec), folder / ONNX_FILE)
    return ExportedModel("onnx", folder / ONNX_FILE, model.spec, INPUT, model.graph.outputs)
