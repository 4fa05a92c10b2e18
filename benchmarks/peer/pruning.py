"""Torch-Pruning's global pruner, driven to a share of the FLOPs."""

import math

import click
import torch
import torch_pruning as tp
from torch import nn

IMPORTANCES = {"taylor": tp.importance.GroupTaylorImportance, "magnitude": tp.importance.GroupMagnitudeImportance}
WIDTH_MULTIPLE = 8
STEPS = 50  # each takes another 2 % of the channels


class Pruner:
    def __init__(self, module, head, side, settings):
        example = torch.rand(1, 3, side, side)
        self._positions = output_positions(module, example)
        self._original_flops = self.flops()
        normalizer = None if settings.normalizer == "none" else settings.normalizer
        self._pruner = tp.pruner.BasePruner(
            module,
            example,
            importance=in_blocks(IMPORTANCES[settings.importance](normalizer=normalizer)),
            global_pruning=True,
            pruning_ratio=1.0,
            iterative_steps=STEPS,
            round_to=WIDTH_MULTIPLE,
            ignored_layers=[head],
        )

    def flops(self):
        return 2 * sum(layer.weight.numel() * count for layer, count in self._positions.items())

    def flops_ratio(self):
        return self.flops() / self._original_flops

    def prune_to(self, ratio):
        """Taylor importance reads the weights' `grad`."""
        while self.flops_ratio() > ratio:
            if self._pruner.current_step == STEPS:
                raise click.ClickException(f"widths of {WIDTH_MULTIPLE} leave {self.flops_ratio():.3f} of the FLOPs")
            for group in self._pruner.step(interactive=True):
                group.prune()
                if self.flops_ratio() <= ratio:
                    self._pruner.current_step -= 1  # the next call finishes this step
                    return


def in_blocks(importance):
    """Gives each channel the mean score of the eight that would go with it, and keeps a layer's best eight.

    By itself `round_to` takes eight channels from a layer as soon as its single weakest one is under the threshold.
    """

    def score(group):
        scores, order = importance(group).sort()
        means = scores.view(-1, WIDTH_MULTIPLE).mean(1)
        means[-1] = math.inf
        return means.repeat_interleave(WIDTH_MULTIPLE)[order.argsort()]

    return score


def output_positions(module, example):
    """How often each layer applies its weights to one picture. Pruning does not change that."""
    positions = {}

    def record(layer, _, output):
        positions[layer] = math.prod(output.shape[2:])

    layers = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    hooks = [layer.register_forward_hook(record) for layer in layers]
    with torch.no_grad():
        module.eval()(example)
    for hook in hooks:
        hook.remove()
    return positions
