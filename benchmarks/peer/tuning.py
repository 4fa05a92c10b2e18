"""Pruning in rounds and fine-tuning with labels, within a budget of CPU seconds."""

import copy
import math
import random
import time
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.peer.pruning import Pruner
from compress.data.dataset import Skipped
from compress.runtimes.evaluation import Predictor, score_against_labels
from compress.support.progress import say

PRUNING_SHARE = 0.3  # of the budget, from the first round to the last
FIRST_BATCHES = 4  # whose gradients rank the channels for the first round
WARM_UP_STEPS = 10  # after each round, as the optimiser then starts afresh


@dataclass(frozen=True)
class Tuned:
    module: torch.nn.Module
    steps: int
    flops_ratio: float


def prune_and_tune(case, loader, settings):
    start = time.process_time()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(settings.seed)
    module = copy.deepcopy(case.original).requires_grad_()
    pruner = Pruner(module, case.head(module), case.side, settings)
    trainer = Trainer(case, module, loader, settings)

    def spent():
        return (time.process_time() - start) / settings.cpu_seconds

    for _ in range(FIRST_BATCHES if settings.importance == "taylor" else 0):
        trainer.backward(for_importance=True)
    for number in range(1, settings.rounds + 1):
        trainer.show_gradient_sizes()
        pruner.prune_to(settings.flops_ratio ** (number / settings.rounds))
        say(f"Round {number}: {pruner.flops_ratio():.3f} of the FLOPs after {trainer.steps} steps")
        trainer.restart()
        last = number == settings.rounds
        first_step, end = trainer.steps, 1 if last else PRUNING_SHARE * number / (settings.rounds - 1)
        while spent() < end or trainer.steps == first_step:
            decay = np.clip((spent() - PRUNING_SHARE) / (1 - PRUNING_SHARE), 0, 1)
            warm_up = min((trainer.steps - first_step + 1) / WARM_UP_STEPS, 1)
            trainer.backward(for_importance=not last)
            trainer.update(settings.rate * warm_up * (1 + math.cos(math.pi * decay)) / 2)
    module.zero_grad()
    lay_out(module, torch.contiguous_format)
    return Tuned(module.eval(), trainer.steps, pruner.flops_ratio())


class Trainer:
    def __init__(self, case, module, loader, settings):
        self._case, self._module, self._settings = case, module, settings
        self._batches = endless(loader)
        scaling = case.spec.preprocessing
        self._mean, self._std = (torch.tensor(values).view(3, 1, 1) for values in (scaling.mean, scaling.std))
        self.steps = 0
        self.restart()

    def restart(self):
        """Pruning replaces the parameters."""
        self._module.zero_grad()
        lay_out(self._module, torch.channels_last)
        self._parameters = list(self._module.train().parameters())
        self._gradient_sizes = [torch.zeros_like(parameter) for parameter in self._parameters]
        groups = [
            {"params": [each for each in self._parameters if each.ndim > 1]},
            {"params": [each for each in self._parameters if each.ndim == 1], "weight_decay": 0},
        ]
        if self._settings.optimiser == "adamw":
            self._optimiser = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
        else:
            self._optimiser = torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=5e-4, fused=True)

    def backward(self, for_importance):
        images, targets, *_ = next(self._batches)
        inputs = images.contiguous(memory_format=torch.channels_last).float().sub_(self._mean).div_(self._std)
        self._module.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            outputs = self._module(inputs)
        self._case.loss(outputs, targets).backward()
        if for_importance:
            for size, parameter in zip(self._gradient_sizes, self._parameters, strict=True):
                size += parameter.grad.abs()

    def update(self, rate):
        for group in self._optimiser.param_groups:
            group["lr"] = float(rate)
        self._optimiser.step()
        self.steps += 1

    def show_gradient_sizes(self):
        """Taylor importance is then the sum over all batches since the last round; signed gradients would cancel."""
        for size, parameter in zip(self._gradient_sizes, self._parameters, strict=True):
            parameter.grad = size


def lay_out(module, memory_format):
    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv2d):  # a YOLO's own `to` fails on its grids
            layer.to(memory_format=memory_format)


def endless(loader):
    while True:
        yield from loader


def score(case, runtime, samples):
    classes = range(len(case.spec.classes))
    metrics = score_against_labels(Predictor(runtime, case.spec), samples, classes, Skipped()).metrics
    return {key: metrics[key] for key in case.metrics}
