"""The loss that an edit would leave after a refit, in the units of a channel's worth."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.graph import Graph, Node
from compress.model.model import Model
from compress.passes.calibration import Calibration
from compress.passes.edits.trial import Trial
from compress.passes.refit import read_patches
from compress.support.progress import progress
from compress.training.hardware import place_network, quick_arithmetic, to_input

_MOST_BATCHES = 3
_POSITIONS = 1024  # in a batch
_MOST_FEATURES = 640


@torch.no_grad()
def estimate_harms(trials: Sequence[Trial], model: Model, calibration: Calibration) -> list[float]:
    """For each layer of a trial's frontier: what it can no longer predict, weighted by its effect on the outputs.

    A layer with a new window has to predict its old output. Any other need only predict its old input, which is a
    far smaller regression.
    """
    graph, network = model.graph, place_network(model.graph)
    names = [node.name for node in graph.nodes]
    moments: defaultdict[tuple[Trial, str], Tensor] = defaultdict(lambda: torch.zeros(()))
    with quick_arithmetic():
        for index, batch in enumerate(progress(calibration.batches[:_MOST_BATCHES], "Trying edits")):
            old = dict(zip(names, network.trace(to_input(batch, model.spec.preprocessing), names), strict=True))
            for trial in trials:
                new = dict(old)
                for node in trial.changed:
                    new[node.name] = network.run_node(node, [new[name] for name in node.inputs])
                for layer in trial.frontier:
                    drawn = calibration.positions[layer.name][index]
                    at = drawn[:: math.ceil(len(drawn) / _POSITIONS)]
                    if _has_new_window(layer, graph):
                        known = read_patches(new[layer.inputs[0]], layer, at).flatten(1)
                        wanted = old[layer.name].movedim(1, -1).flatten(0, -2)[at]
                    else:
                        known, wanted = (
                            read_patches(source, layer, at, centre_only=True).flatten(1)
                            for source in (new[layer.inputs[0]], old[graph[layer.name].inputs[0]])
                        )
                    rows = torch.cat([F.pad(known, (1, 0), value=1.0), wanted], 1)
                    moments[trial, layer.name] = moments[trial, layer.name] + (rows.T @ rows).cpu()
    harms = []
    for trial in trials:
        harm = 0.0
        for layer in trial.frontier:
            output = _has_new_window(layer, graph)
            energy = calibration.output_energy[layer.name] if output else calibration.inputs[layer.name].gradient_energy
            harm += float(energy @ _unexplained(moments[trial, layer.name].double(), len(energy)).numpy())
        harms.append(harm if math.isfinite(harm) else math.inf)
    return harms


def is_affordable(trial: Trial, graph: Graph) -> bool:
    """A wide layer's window is not worth a large regression: a low rank saves its time with less harm."""
    return all(layer.weight[0].size <= _MOST_FEATURES for layer in trial.frontier if _has_new_window(layer, graph))


def _has_new_window(layer: Node, graph: Graph) -> bool:
    return layer.weight.shape[2:] != graph[layer.name].weight.shape[2:] or layer.attrs != graph[layer.name].attrs


def _unexplained(moments: Tensor, wanted: int) -> Tensor:
    """The variance of the last `wanted` columns that the others would leave on new samples. Column 0 is all ones."""
    samples, features = float(moments[0, 0]), len(moments) - wanted
    if samples < 2 * features:
        return torch.full((wanted,), math.nan)
    covariance = (moments[1:, 1:] - moments[0, 1:].outer(moments[0, 1:]) / samples) / samples
    known, cross = covariance[:-wanted, :-wanted], covariance[:-wanted, -wanted:]
    spread = known.diagonal().clamp(min=0)
    explained = (
        cross * torch.linalg.solve(known + torch.diag(1e-4 * (spread + 0.01 * spread.mean()) + 1e-9), cross)
    ).sum(0)
    return (covariance.diagonal()[-wanted:] - explained).clamp(min=0) * (samples + features) / (samples - features)
