"""Our model file: safetensors, with the graphs and the spec as versioned JSON in the header."""

import hashlib
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save, save_file

from compress.errors import InputError
from compress.model.graph import IDENTIFIER, Array, Graph, GraphError, Node
from compress.model.model import MAIN, Model
from compress.model.spec import Spec
from compress.support.documents import Record, check_version, parse_json, validate
from compress.support.files import atomic_path

_HEADER_KEY = "compress"


class _StoredNode(Record):
    name: str
    op: str
    inputs: tuple[str, ...]
    attrs: dict[str, bool | int | float | tuple[int | float, ...]]
    weights: tuple[str, ...]


class _StoredGraph(Record):
    nodes: tuple[_StoredNode, ...]
    outputs: tuple[str, ...]


class _Header(Record):
    format: Literal["compress-model"] = "compress-model"
    version: Literal[1] = 1
    spec: Spec
    graphs: dict[str, _StoredGraph]


def _contents(model: Model) -> tuple[dict[str, Array], dict[str, str]]:
    tensors: dict[str, Array] = {}
    graphs = {}
    for part, graph in model.graphs.items():
        nodes = []
        for node in graph.nodes:
            tensors |= {f"{part}/{node.name}/{key}": value for key, value in node.weights.items()}
            attrs, weights = dict(sorted(node.attrs.items())), tuple(sorted(node.weights))
            nodes.append(_StoredNode(name=node.name, op=node.op, inputs=node.inputs, attrs=attrs, weights=weights))
        graphs[part] = _StoredGraph(nodes=tuple(nodes), outputs=graph.outputs)
    return tensors, {_HEADER_KEY: _Header(spec=model.spec, graphs=graphs).model_dump_json()}


def model_digest(model: Model) -> str:
    return hashlib.sha256(save(*_contents(model))).hexdigest()


def save_model(model: Model, path: Path) -> None:
    tensors, header = _contents(model)
    with atomic_path(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode
        try:
            save_file(tensors, partial, header)
        except SafetensorError as error:
            raise OSError(error) from error
        partial.chmod(usual_mode)  # safetensors lets only the owner read its files


def read_model(path: Path) -> Model:
    try:
        with safe_open(path, "np") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            if text is None:
                raise InputError(
                    f"{path}: holds weights without a network; "
                    f"name the architecture, as in: timm:resnet18 --weights {path}"
                )
            document = parse_json(text, path)
            check_version(document, "compress-model", 1, path)
            header = validate(_Header, document, path)
            graphs = {}
            for part, stored in header.graphs.items():
                if not IDENTIFIER.fullmatch(part):  # it goes into the names of exported files
                    raise GraphError(f"the graph name {part!r} is not a plain identifier")
                nodes = [
                    Node(
                        n.name,
                        n.op,
                        n.inputs,
                        n.attrs,
                        {k: file.get_tensor(f"{part}/{n.name}/{k}") for k in n.weights},
                    )
                    for n in stored.nodes
                ]
                graphs[part] = Graph(tuple(nodes), stored.outputs)
    except (SafetensorError, GraphError, TypeError) as error:
        cause = str(error).encode("unicode_escape").decode()  # names come from the file
        raise InputError(f"{path}: is damaged or not a model file: {cause}") from error
    if MAIN not in graphs:
        raise InputError(f"{path}: has no graph named {MAIN}")
    return Model(graphs, header.spec)
