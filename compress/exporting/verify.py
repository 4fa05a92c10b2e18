"""Running an exported file beside its source. A converter's word that it succeeded counts for nothing."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from compress.data.synthetic import sample_frame
from compress.errors import CompressError, ToolError
from compress.exporting.helpers import CHECKER, helper
from compress.formats.exported import ExportedModel
from compress.model.difference import relative_error
from compress.model.graph import Array, Graph
from compress.model.model import Model
from compress.runtimes import default_threads, start_runtime
from compress.tasks.preprocess import prepare

Converter = Callable[[Model, Path], ExportedModel]
_ARITHMETIC_TOLERANCE = 1e-3
_MOST_ROUNDING = 0.1


class Reference:
    """A model's answer to a sample frame, for its files to be compared with."""

    def __init__(self, model: Model) -> None:
        self._model, (self._pixels, _) = model, prepare(sample_frame(), model.spec)
        self._expected = self._run(model.graph)
        self._ncnn_allowance = np.zeros(len(self._expected))

    def allow_fp16_weights(self) -> None:
        rounded = self._errors(self._run(_with_fp16_filters(self._model.graph)))
        self._ncnn_allowance = np.minimum(2 * rounded, _MOST_ROUNDING)

    def allow_error_of(self, approximation: ExportedModel) -> float:
        """The file's relative error, to which later rewrites may then add nothing."""
        self._ncnn_allowance = self._errors_of(approximation)
        return float(self._ncnn_allowance.max())

    def verify(self, exported: ExportedModel, convert: Converter) -> float:
        """The file's relative error. Where it is too large, `convert` is used to find the first layer that differs."""
        error, is_right = self._compare(exported)
        if is_right:
            return error
        raise ToolError(
            f"the {exported.format.upper()} file does not compute what its source does "
            f"(relative error {error:.2g}){_first_difference(self._model, exported.path.parent, convert)}"
        )

    def faithful_error(self, exported: ExportedModel) -> float | None:
        """As `verify`, but quickly None for a file that is wrong or does not run."""
        try:
            error, is_right = self._compare(exported)
        except CompressError:
            return None
        return error if is_right else None

    def _compare(self, exported: ExportedModel) -> tuple[float, bool]:
        errors = self._errors_of(exported)
        allowed = _ARITHMETIC_TOLERANCE + (self._ncnn_allowance if exported.format == "ncnn" else 0)
        return float(errors.max()), bool((errors <= allowed).all())

    def _errors_of(self, exported: ExportedModel) -> Array:
        with helper(CHECKER) as child:
            try:
                return self._errors(child.call(f"{__name__}:run_exactly", exported, self._pixels))
            except CompressError as error:
                raise ToolError(f"the converted file does not run: {error}") from error

    def _run(self, graph: Graph) -> list[Array]:
        return start_runtime(self._model.with_graph(graph), default_threads())(self._pixels)

    def _errors(self, outputs: list[Array]) -> Array:
        return np.array(
            [relative_error([ours], [theirs]) for ours, theirs in zip(outputs, self._expected, strict=True)]
        )


def keeps_other_sizes(model: Model, exported: ExportedModel) -> bool:
    """Whether the file is also right for another, non-square input."""
    step = model.spec.size_multiple or 0
    spec = model.spec.model_copy(update={"input_size": (step * max(96 // step, 3), step * max(160 // step, 5))})
    reference = Reference(replace(model, spec=spec))
    reference.allow_fp16_weights()
    return reference.faithful_error(replace(exported, spec=spec)) is not None


def run_exactly(exported: ExportedModel, pixels: Array) -> list[Array]:
    """In FP32 arithmetic on any processor, so that only the conversion is judged."""
    if exported.format == "onnx":
        return start_runtime(exported, 1)(pixels)
    from compress.runtimes.ncnn_runtime import NcnnRuntime

    return NcnnRuntime(exported, 1, fp16_arithmetic=False)(pixels)


def _with_fp16_filters(graph: Graph) -> Graph:
    filters = [node for node in graph.nodes if "weight" in node.weights and node.weight.ndim > 1]
    with np.errstate(over="ignore"):
        return graph.edited({node.name: node.with_weights(weight=node.weight.astype(np.float16)) for node in filters})


def _first_difference(model: Model, folder: Path, convert: Converter) -> str:
    """Converts ever shorter beginnings of the graph, halving the range each time."""
    nodes = [node for node in model.graph.nodes if node.op not in ("input", "constant")]

    def is_right(count: int) -> bool:
        read = {name for node in nodes[:count] for name in node.inputs}
        ends = tuple(node.name for node in nodes[:count] if node.name not in read)
        beginning = model.with_graph(replace(model.graph, outputs=ends).edited({}))
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            try:
                return Reference(beginning).faithful_error(convert(beginning, Path(scratch))) is not None
            except CompressError:
                return False

    if is_right(len(nodes)):
        return ""
    right, wrong = 0, len(nodes)
    while wrong - right > 1:
        middle = (right + wrong) // 2
        right, wrong = (middle, wrong) if is_right(middle) else (right, middle)
    return f"; the first layer that differs is {nodes[wrong - 1].name} ({nodes[wrong - 1].op})"
