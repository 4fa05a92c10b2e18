"""Which channels and positions the outputs depend on, measured by back-propagating random probes."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from compress.model.graph import INPUT, Array, Graph
from compress.model.model import Model
from compress.model.network import Network, infer_shapes
from compress.passes.base import Context
from compress.support.progress import progress
from compress.training.hardware import mixed_precision, place_network, quick_arithmetic, to_input
from compress.training.losses import sensitivity_probe

_MOST_VIEWS = 256
_LEAST_VIEWS = 16
_FORWARD_PASSES = 8  # what calibrating and refitting on a batch take, in all
_MEMORY_BYTES = 1.2e9
_POSITIONS_PER_WEIGHT = 24
_POSITIONS = (8192, 32768)


@dataclass(frozen=True)
class InputStatistics:
    """Of the channels that one dense layer reads."""

    gradient_covariance: Array  # summed over a picture
    covariance: Array  # weighted by each position's gradient energy

    @property
    def gradient_energy(self) -> Array:
        return self.gradient_covariance.diagonal()


@dataclass(frozen=True)
class Calibration:
    batches: list[Array]
    positions: dict[str, list[Tensor]]  # for each layer and batch, flat indices into its output maps
    inputs: dict[str, InputStatistics]
    output_energy: dict[str, Array]


def calibrate(model: Model, context: Context) -> Calibration:
    graph, views = model.graph, context.views(model)
    network = place_network(graph).requires_grad_(False)
    batch_size, most_batches = _batching(model)
    batches = [views.batch(batch_size)]
    batch_count = min(
        most_batches, _affordable_batches(network, to_input(batches[0], model.spec.preprocessing), context)
    )
    batches += [views.batch(batch_size) for _ in range(batch_count - 1)]
    random = torch.Generator().manual_seed(context.seed)
    positions = defaultdict(list)
    sums: defaultdict[tuple[str, str], Tensor] = defaultdict(lambda: torch.zeros((), dtype=torch.float64))
    with quick_arithmetic():
        for batch in progress(batches, "Measuring sensitivity"):
            images = to_input(batch, model.spec.preprocessing).requires_grad_()
            with mixed_precision():
                outputs, taps = _run_with_taps(network, images)
            probe = sensitivity_probe(outputs, model.spec.head, random)
            gradients = torch.autograd.grad(probe, [t for pair in taps.values() for t in pair], materialize_grads=True)
            for (name, (x, _)), x_gradient, y_gradient in zip(
                taps.items(), gradients[::2], gradients[1::2], strict=True
            ):
                node = graph[name]
                wanted = min(max(_POSITIONS_PER_WEIGHT * node.weight[0].size, _POSITIONS[0]), _POSITIONS[1])
                energy = as_rows(y_gradient, node.op).float().square()
                positions[name].append(_draw(energy.sum(1), wanted // max(batch_count, most_batches // 2), random))
                sums[name, "output"] = sums[name, "output"] + energy.sum(0).cpu()
                if node.is_dense:
                    slopes = as_rows(x_gradient, node.op).float()
                    energy = slopes.square()
                    rows = as_rows(x.detach(), node.op)[_draw(energy.sum(1), _POSITIONS[0] * 2 // batch_count, random)]
                    rows = torch.nn.functional.pad(rows, (0, 1), value=1.0).double()
                    sums[name, "input"] = sums[name, "input"] + (slopes.T @ slopes).cpu()
                    sums[name, "moments"] = sums[name, "moments"] + (rows.T @ rows).cpu()
    pictures = batch_size * batch_count
    inputs = {}
    for name in (name for name in positions if graph[name].is_dense):
        moments = sums[name, "moments"] / sums[name, "moments"][-1, -1]
        covariance = moments[:-1, :-1] - moments[-1, :-1].outer(moments[-1, :-1])
        inputs[name] = InputStatistics(sums[name, "input"].double().numpy() / pictures, covariance.numpy())
    output_energy = {name: sums[name, "output"].numpy() / pictures for name in positions}
    return Calibration(batches, dict(positions), inputs, output_energy)


def as_rows(values: Tensor, op: str = "conv") -> Tensor:
    """A row of channels for each position."""
    return values.reshape(-1, values.shape[-1]) if op == "linear" else values.movedim(1, -1).flatten(0, -2)


def _run_with_taps(network: Network, images: Tensor) -> tuple[list[Tensor], dict[str, tuple[Tensor, Tensor]]]:
    values, taps = {INPUT: images}, {}
    for node in network.graph.nodes:
        inputs = [values[name] for name in node.inputs]
        if node.op in ("conv", "linear"):
            # A view of its own separates this layer's gradient from that of the input's other readers.
            tap = inputs[0].view_as(inputs[0]).requires_grad_()
            values[node.name] = network.run_node(node, [tap])
            taps[node.name] = (tap, values[node.name])
        elif node.op != "input":
            values[node.name] = network.run_node(node, inputs)
    return [values[name] for name in network.graph.outputs], taps


def _draw(energy: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Positions, by energy. One probe is a noisy guide, so the odds are flattened; a small map is taken whole."""
    if len(energy) <= count:
        return torch.arange(len(energy), device=energy.device)
    odds = energy.double().cpu().sqrt()
    cumulative = (odds + 0.05 * odds.mean() + 1e-30).cumsum(0)
    marks = (torch.arange(count) + torch.rand((), generator=random)).double() / count * cumulative[-1]
    return torch.searchsorted(cumulative, marks).clamp(max=len(energy) - 1).to(energy.device)


def _batching(model: Model) -> tuple[int, int]:
    """Pictures in a batch, and batches. A gradient holds all maps of one batch; a refit, the live maps of all."""
    sizes = {name: 4 * math.prod(shape) for name, shape in infer_shapes(model.graph, model.spec.input_size).items()}
    batch_size = int(min(max(_MEMORY_BYTES / (3 * sum(sizes.values())), 2), 16))
    views = min(max(_MEMORY_BYTES / _peak_live_bytes(model.graph, sizes), _LEAST_VIEWS), _MOST_VIEWS)
    return batch_size, int(views // batch_size)


def _affordable_batches(network: Network, images: Tensor, context: Context) -> int:
    network(images[:1])
    started = time.perf_counter()
    network(images)[0].cpu()
    return max(1, int(context.seconds / (_FORWARD_PASSES * (time.perf_counter() - started))))


def _peak_live_bytes(graph: Graph, sizes: dict[str, int]) -> int:
    live = peak = 0
    for node in graph.nodes:
        live += sizes[node.name]
        peak = max(peak, live)
        live -= sum(sizes[name] for name in set(node.inputs) if graph.consumers(name)[-1] is node)
    return peak
