"""Which half of a convolution's filters to keep, and which kept map best gives each of the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from compress.model.graph import Array, Node
from compress.model.model import Model
from compress.passes.calibration import Calibration, InputStatistics, as_rows
from compress.passes.ghost.layout import activation_of
from compress.passes.ghost.modules import cheap_conv
from compress.passes.refit import read_patches
from compress.passes.regression import Ridge
from compress.passes.worth import Reader, plan_removals
from compress.training.hardware import place_network, to_input

_POSITIONS = 2048  # ample for 25 weights a pair


@dataclass(frozen=True)
class Pairing:
    order: Array  # the kept filters, then the partner of each
    fit: float  # the share of the derived maps' variance that their partners explain, weighted by gradient energy


@torch.no_grad()
def pair_filters(model: Model, convs: Sequence[Node], calibration: Calibration) -> dict[str, Pairing]:
    network = place_network(model.graph)
    names = [name for conv in convs for name in (conv.name, activation_of(model.graph, conv).name)]
    samples: dict[str, list[tuple[Tensor, Tensor]]] = {conv.name: [] for conv in convs}
    for index, batch in enumerate(calibration.batches):
        maps = network.trace(to_input(batch, model.spec.preprocessing), names)
        for conv, before, after in zip(convs, maps[::2], maps[1::2], strict=True):
            positions = calibration.positions[conv.name][index]
            positions = positions[:: max(1, len(positions) * len(calibration.batches) // _POSITIONS)]
            window = cheap_conv("window", conv.name, len(conv.weight))
            samples[conv.name].append((as_rows(before)[positions], read_patches(after, window, positions)))
    pairings = {}
    for conv in convs:
        values, patches = (torch.cat(parts).cpu() for parts in zip(*samples.pop(conv.name), strict=True))
        pairings[conv.name] = _pair(
            values - values.mean(0), patches - patches.mean(0), calibration.output_energy[conv.name]
        )
    return pairings


def _pair(values: Tensor, patches: Tensor, energy: Array) -> Pairing:
    filters = np.arange(values.shape[1])
    reader = Reader(InputStatistics(np.diag(energy), (values.T @ values).double().numpy() / len(values)))
    derived = plan_removals([(reader, filters)], np.ones(len(filters), bool), len(filters) // 2).members
    kept = np.setdiff1d(filters, derived)
    x, y = patches[:, kept].transpose(0, 1), values[None, :, derived]
    explained = (Ridge(x).solve(y) * (x.mT @ y)).sum(1).numpy() * energy[derived]
    rows, partners = linear_sum_assignment(explained, maximize=True)
    total = y[0].square().sum(0).numpy() @ energy[derived]
    return Pairing(np.concatenate([kept, derived[partners]]), float(explained[rows, partners].sum() / (total + 1e-30)))
