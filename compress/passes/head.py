"""Adjusting a classifier's last layer to the training labels, where there are some.

Distillation can at best repeat the original's mistakes, and a head cut from a general model was never tuned to tell
just these classes apart.
"""

import random
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from compress.data.dataset import Skipped
from compress.data.reading import readable_images
from compress.model.model import Model
from compress.passes.base import Context, Outcome, Pass
from compress.tasks.preprocess import prepare
from compress.training.hardware import place_network, training_device

_MOST_PICTURES = 5000
_CAUTION = 70.0  # the penalty on changing the layer, against the loss summed over pictures
_SOFTENING = 2.0  # the logits are fitted at this temperature, so that confident pictures still count


class FitHead(Pass):
    def apply(self, model: Model, context: Context) -> Outcome:
        head = model.graph[model.graph.outputs[0]]
        if model.spec.task != "classify" or head.op != "linear":
            return Outcome(model, "not a linear classifier")
        if not context.labelled:
            return Outcome(model, "no labels")
        features, labels = _features(model, head.inputs[0], context)
        mean, spread = features.mean(0), features.std(0)
        spread += 0.3 * spread.mean() + 1e-12
        logits = F.linear(features, torch.tensor(head.weight), torch.tensor(head.bias))
        change = _fit(logits, F.pad((features - mean) / spread, (0, 1), value=1.0), labels)
        slopes = change[:, :-1] / spread
        fitted = head.with_weights(
            weight=head.weight + slopes.numpy(), bias=head.bias + (change[:, -1] - slopes @ mean).numpy()
        )
        return Outcome(model.with_graph(model.graph.edited({head.name: fitted})), f"{len(labels) // 2:,} labels")


@torch.no_grad()
def _features(model: Model, name: str, context: Context) -> tuple[Tensor, Tensor]:
    """Of each picture and its mirror image, for as many pictures as time allows."""
    network, deadline = place_network(model.graph), time.monotonic() + 0.7 * context.seconds
    samples = random.Random(context.seed).sample(context.labelled, min(len(context.labelled), _MOST_PICTURES))
    features, labels = [], []
    for sample, image in readable_images(samples, Skipped(), "Reading labelled pictures"):
        pixels, _ = prepare(image, model.spec)
        pair = torch.from_numpy(np.stack([pixels, pixels[..., ::-1]])).to(training_device())
        features.append(network.trace(pair, [name])[0].cpu())
        labels += [sample.truth] * 2
        if time.monotonic() > deadline:
            break
    return torch.cat(features), torch.tensor(labels)


def _fit(logits: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
    """Logistic regression for a small correction to the logits."""
    change = torch.zeros(logits.shape[1], inputs.shape[1], requires_grad=True)
    solver = torch.optim.LBFGS([change], max_iter=40, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        solver.zero_grad()
        value = F.cross_entropy(logits / _SOFTENING + inputs @ change.T, labels, label_smoothing=0.05)
        value = value + _CAUTION / (len(labels) / 2) * change.square().sum()
        value.backward()
        return value

    solver.step(loss)
    return change.detach() * _SOFTENING
