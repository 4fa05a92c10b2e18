"""Starting one model from another's weights. Layers are matched in order by shape, so their names do not matter."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np
import torch
from torch import Tensor

from compress.model.fusing import fold_into
from compress.model.graph import Array, Graph, Node
from compress.model.model import MAIN, Model
from compress.model.network import Network
from compress.model.spec import AnchorHead, ProposalHead, Spec


@dataclass(frozen=True, eq=False)
class _Layer:
    part: str
    filters: Node
    norm: Node | None  # the batch normalisation that follows

    @property
    def shape(self) -> Hashable:
        return self.filters.op, self.filters.weight.shape, self.filters.attrs.get("groups")


@dataclass(frozen=True)
class Transfer:
    model: Model
    matched: int
    layers: int


def transfer(model: Model, source: Model, inputs_for: Callable[[Spec], Tensor]) -> Transfer:
    """`inputs_for` gives a few pictures as a model takes them. Only a fused source needs them."""
    ours, theirs = _layers(model), _layers(source)
    matcher = SequenceMatcher(None, [each.shape for each in ours], [each.shape for each in theirs], autojunk=False)
    pairs = [(ours[a + n], theirs[b + n]) for a, b, size in matcher.get_matching_blocks() for n in range(size)]
    spec = _adopted(model, source, pairs)
    fused = [old.filters.name for new, old in pairs if new.norm and not old.norm and old.part == MAIN]
    moments = _moments(source.graph, fused, inputs_for(source.spec)) if fused else {}
    changes: dict[str, dict[str, Node]] = {part: {} for part in model.graphs}
    for new, old in pairs:
        measured = moments.get(old.filters.name) if old.part == MAIN else None
        changes[new.part] |= {node.name: node for node in _copied(new, old, measured)}
    graphs = {part: graph.edited(changes[part]) for part, graph in model.graphs.items()}
    return Transfer(Model(graphs, spec), len(pairs), len(ours))


def _layers(model: Model) -> list[_Layer]:
    layers = []
    for part, graph in sorted(model.graphs.items(), key=lambda item: item[0] != MAIN):
        for node in graph.nodes:
            if node.op in ("conv", "conv_transpose", "linear"):
                after = graph.sole_consumer(node.name)
                has_norm = node.op == "conv" and after is not None and after.op == "batch_norm"
                layers.append(_Layer(part, node, after if has_norm else None))
    return layers


def _adopted(model: Model, source: Model, pairs: Sequence[tuple[_Layer, _Layer]]) -> Spec:
    """A first layer brings the scaling of pixels that it learnt with, and a head its anchors."""
    spec, taken = model.spec, {new.filters.name for new, _ in pairs if new.part == MAIN}
    if _layers(model)[0].filters.name in taken:
        scaling = source.spec.preprocessing.model_dump(include={"color", "mean", "std"})
        spec = spec.model_copy(update={"preprocessing": spec.preprocessing.model_copy(update=scaling)})
    head, other = spec.head, source.spec.head
    if isinstance(head, AnchorHead) and isinstance(other, AnchorHead):
        alike = head.strides == other.strides and list(map(len, head.anchors)) == list(map(len, other.anchors))
    elif isinstance(head, ProposalHead) and isinstance(other, ProposalHead):
        alike = len(head.anchors) == len(other.anchors)
    else:
        return spec
    if alike and model.graph.outputs[0] in taken:
        return spec.model_copy(update={"head": head.model_copy(update={"anchors": other.anchors})})
    return spec


@torch.no_grad()
def _moments(graph: Graph, names: Sequence[str], inputs: Tensor) -> dict[str, tuple[Array, Array]]:
    """The mean and variance of each channel that these layers give."""
    network, moments = Network(graph), {}
    for name in names:

        def record(_layer: object, _inputs: object, output: Tensor, name: str = name) -> None:
            moments[name] = output.mean((0, 2, 3)).numpy(), output.var((0, 2, 3), correction=0).numpy()

        network.layers[name].register_forward_hook(record)
    network(inputs)
    return moments


def _copied(new: _Layer, old: _Layer, measured: tuple[Array, Array] | None) -> list[Node]:
    """The new layer's nodes, computing what the old layer does."""
    if new.norm is None:
        filters = fold_into(old.filters, old.norm) if old.norm else old.filters
        return [replace(new.filters, weights=filters.weights)]
    eps = new.norm.attrs["eps"]
    if old.norm:
        weights, eps = dict(old.norm.weights), old.norm.attrs["eps"]
    else:
        # With the batch's own statistics in its place, this normalisation still changes nothing.
        mean, variance = measured or (np.zeros_like(new.norm.bias), np.ones_like(new.norm.bias))
        weights = {"weight": np.sqrt(variance + eps), "bias": mean, "running_mean": mean, "running_var": variance}
    weights["running_mean"] = weights["running_mean"] - old.filters.bias + new.filters.bias
    norm = replace(new.norm, attrs={"eps": eps}).with_weights(**weights)
    return [new.filters.with_weights(weight=old.filters.weight), norm]
