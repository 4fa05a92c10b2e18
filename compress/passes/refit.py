"""Solving a changed network's weights in closed form, so that each layer again computes what it did."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from compress.model.graph import INPUT, Array, Graph, Node
from compress.model.model import Model
from compress.passes.calibration import Calibration, as_rows
from compress.support.progress import progress
from compress.training.hardware import flushed_denormals, place_network, to_input


@dataclass(frozen=True)
class Target:
    """What a layer should compute: channels of a node of the reference, at the positions drawn for `layer`."""

    node: str
    layer: str
    channels: Array | None = None  # None: all
    gain: Array | float = 1.0
    offset: Array | float = 0.0


@torch.no_grad()
def refit(changed: Graph, reference: Model, calibration: Calibration, targets: Mapping[str, Target]) -> Graph:
    """Ridge regression for each layer in running order, so that each makes up for the errors before it.

    A layer that `targets` does not list aims at the reference's layer of the same name.
    """
    layers = [node for node in changed.nodes if node.op in ("conv", "linear")]
    changed = changed.edited({node.name: node.with_weights(bias=node.bias) for node in layers})
    aims = {node.name: targets.get(node.name) or Target(node.name, node.name) for node in layers}
    with flushed_denormals():
        wanted = sample_targets(reference, calibration, aims)
        network = place_network(changed)
        values = [{INPUT: to_input(batch, reference.spec.preprocessing)} for batch in calibration.batches]
        for node in progress([node for node in changed.nodes if node.op != "input"], "Refitting"):
            if node.name in aims:
                positions = calibration.positions[aims[node.name].layer]
                patches = [
                    read_patches(held[node.inputs[0]], node, at) for held, at in zip(values, positions, strict=True)
                ]
                _solve(
                    network.layers[node.name], torch.cat(patches), wanted.pop(node.name), node.attrs.get("groups", 1)
                )
            for held in values:
                held[node.name] = network.run_node(node, [held[name] for name in node.inputs])
                for name in network.last_read_by[node.name]:
                    del held[name]
    return network.to_graph()


def sample_targets(reference: Model, calibration: Calibration, aims: Mapping[str, Target]) -> dict[str, Tensor]:
    network = place_network(reference.graph)
    samples: dict[str, list[Tensor]] = {name: [] for name in aims}
    for index, batch in enumerate(calibration.batches):
        maps = network.trace(to_input(batch, reference.spec.preprocessing), [aim.node for aim in aims.values()])
        for (name, aim), values in zip(aims.items(), maps, strict=True):
            rows = as_rows(values, reference.graph[aim.node].op)
            rows = rows[calibration.positions[aim.layer][index]]
            rows = rows if aim.channels is None else rows[:, aim.channels]
            samples[name].append(rows * rows.new_tensor(aim.gain) + rows.new_tensor(aim.offset))
    return {name: torch.cat(samples.pop(name)) for name in aims}


def read_patches(maps: Tensor, layer: Node, positions: Tensor, centre_only: bool = False) -> Tensor:
    """What `layer` sees at these output positions, shaped (position, channel, kernel cell)."""
    if layer.op == "linear":
        return as_rows(maps, "linear")[positions, :, None]
    (pad_y, pad_x), dilation = layer.attrs["padding"], layer.attrs["dilation"]
    windows = F.pad(maps, (pad_x, pad_x, pad_y, pad_y)) if pad_x or pad_y else maps
    for axis, size, step, gap in zip((2, 3), layer.weight.shape[2:], layer.attrs["stride"], dilation, strict=True):
        windows = windows.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
    if centre_only:
        windows = windows[..., windows.shape[4] // 2, windows.shape[5] // 2, None]
    picture, row, column = torch.unravel_index(positions, (len(maps), *windows.shape[2:4]))
    return windows[picture, :, row, column].flatten(2)


def _solve(layer: torch.nn.Module, patches: Tensor, wanted: Tensor, groups: int) -> None:
    weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
    x = patches.reshape(len(patches), groups, -1).transpose(0, 1)
    y = wanted.reshape(len(wanted), groups, -1).transpose(0, 1)
    x_mean, y_mean = x.mean(1, keepdim=True), y.mean(1, keepdim=True)
    x, y = x - x_mean, y - y_mean
    present = weight.reshape(groups, -1, x.shape[2]).mT
    solved = present + ridge(x, y - x @ present)
    weight.copy_(solved.mT.reshape(weight.shape))
    bias.copy_((y_mean - x_mean @ solved).flatten())


def ridge(x: Tensor, y: Tensor) -> Tensor:
    """Least squares for centred (group, sample, feature) data, shrunk more when samples are few."""
    gram = (x.mT @ x).double()
    spread = gram.diagonal(dim1=1, dim2=2)
    shrinkage = 1e-4 + 0.1 * x.shape[2] / x.shape[1]
    spread += shrinkage * (spread + 0.01 * spread.mean(1, keepdim=True)) + 1e-6
    return torch.linalg.solve(gram, (x.mT @ y).double()).float()
