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


def verify(model: Model, exported: ExportedModel, convert: Converter) -> float:
    """The file's relative error. Where it is too large, `convert` is used to find the first layer that differs."""
    errors, tolerances = _compare(model, exported)
    if all(np.less_equal(errors, tolerances)):
        return max(errors)
    raise ToolError(
        f"the {exported.format.upper()} file does not compute what its source does "
        f"(relative error {max(errors):.2g}){_first_difference(model, exported.path.parent, convert)}"
    )


def faithful_error(model: Model, exported: ExportedModel) -> float | None:
    """As `verify`, but quickly None for a file that is wrong or does not run."""
    try:
        errors, tolerances = _compare(model, exported)
    except CompressError:
        return None
    return max(errors) if all(np.less_equal(errors, tolerances)) else None


def keeps_other_sizes(model: Model, exported: ExportedModel) -> bool:
    """Whether the file is also right for another, non-square input."""
    step = model.spec.size_multiple or 0
    spec = model.spec.model_copy(update={"input_size": (step * max(96 // step, 3), step * max(160 // step, 5))})
    return faithful_error(replace(model, spec=spec), replace(exported, spec=spec)) is not None


def run_exactly(exported: ExportedModel, pixels: Array) -> list[Array]:
    """In FP32 arithmetic on any processor, so that only the conversion is judged."""
    if exported.format == "onnx":
        return start_runtime(exported, 1)(pixels)
    from compress.runtimes.ncnn_runtime import NcnnRuntime

    return NcnnRuntime(exported, 1, fp16_arithmetic=False)(pixels)


def _compare(model: Model, exported: ExportedModel) -> tuple[list[float], list[float]]:
    """Each output's error, and what it may be: the arithmetic's noise, plus the effect of rounding the weights."""
    pixels, _ = prepare(sample_frame(), model.spec)
    with helper(CHECKER) as child:
        expected = rounded = start_runtime(model, default_threads())(pixels)
        if exported.format == "ncnn":
            rounded = start_runtime(model.with_graph(_with_fp16_filters(model.graph)), default_threads())(pixels)
        try:
            actual = child.call("compress.exporting.verify:run_exactly", exported, pixels)
        except CompressError as error:
            raise ToolError(f"the converted file does not run: {error}") from error
    errors = [relative_error([ours], [theirs]) for ours, theirs in zip(actual, expected, strict=True)]
    rounding = [relative_error([ours], [theirs]) for ours, theirs in zip(rounded, expected, strict=True)]
    return errors, [_ARITHMETIC_TOLERANCE + min(2 * error, _MOST_ROUNDING) for error in rounding]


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
                return faithful_error(beginning, convert(beginning, Path(scratch))) is not None
            except CompressError:
                return False

    if is_right(len(nodes)):
        return ""
    right, wrong = 0, len(nodes)
    while wrong - right > 1:
        middle = (right + wrong) // 2
        right, wrong = (middle, wrong) if is_right(middle) else (right, middle)
    return f"; the first layer that differs is {nodes[wrong - 1].name} ({nodes[wrong - 1].op})"
