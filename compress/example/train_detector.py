"""Makes the example's detector from nothing: `python -m compress.example.train_detector`."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_convert, complete_box_iou_loss

from compress.example import DETECTOR
from compress.example.leaves import CLASSES, SIDE, Mark, draw_leaf
from compress.model.builder import GraphBuilder
from compress.model.file import save_model
from compress.model.fusing import fuse
from compress.model.graph import INPUT, Graph
from compress.model.model import Model
from compress.model.spec import AnchorHead, Spec
from compress.training.hardware import mixed_precision, place_network, to_input
from compress.training.loop import train

_STRIDE, _ANCHOR = 8, 28.0
_FIRST_SEED = 1_000_000  # far from the seeds of the demo's own pictures


def _untrained_graph() -> Graph:
    builder, random = GraphBuilder(), np.random.default_rng(0)

    def conv(x: str, inputs: int, outputs: int, kernel: int, stride: int = 1) -> str:
        weight = random.normal(0, (inputs * kernel**2) ** -0.5, (outputs, inputs, kernel, kernel))
        x = builder.conv(x, weight, name="conv", stride=stride, padding=(kernel - 1) // 2)
        ones, zeros = np.ones(outputs), np.zeros(outputs)
        identity = {"weight": ones, "bias": zeros, "running_mean": zeros, "running_var": ones}
        return builder.add("silu", builder.add("batch_norm", x, weights=identity, eps=1e-3))

    def residual(x: str, width: int) -> str:
        return builder.add("add", x, conv(conv(x, width, width // 2, 1), width // 2, width, 3))

    x = residual(conv(conv(INPUT, 3, 32, 6, 2), 32, 48, 3, 2), 48)
    fine = residual(conv(x, 48, 64, 3, 2), 64)
    coarse = conv(residual(conv(fine, 64, 64, 3, 2), 64), 64, 32, 1)
    joined = builder.add("concat", builder.add("upsample_nearest", coarse, scale=2.0), fine, axis=1)
    weight = random.normal(0, 0.05, (5 + len(CLASSES), 64, 1, 1))
    bias = np.array([0, 0, 0, 0, -4] + [0] * len(CLASSES))
    return builder.finish([builder.conv(conv(conv(joined, 96, 64, 1), 64, 64, 3), weight, bias, name="head")])


def _loss(output: Tensor, marks: list[list[Mark]]) -> Tensor:
    """The four cells around a mark's centre each predict it."""
    rows = torch.tensor([(picture, *mark) for picture, found in enumerate(marks) for mark in found]).repeat(4, 1)
    picture, class_ids, boxes = rows[:, 0].long(), rows[:, 1].long(), rows[:, 2:] * SIDE
    corners = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]).repeat_interleave(len(rows) // 4, 0)
    cells = (boxes[:, :2] / _STRIDE - 0.5).long() + corners
    logits = output[picture, :, cells[:, 1], cells[:, 0]]
    values = logits[:, :4].sigmoid() * 2
    found = torch.cat([(values[:, :2] - 0.5 + cells) * _STRIDE, values[:, 2:] ** 2 * _ANCHOR], 1)
    misfit = complete_box_iou_loss(*(box_convert(each, "cxcywh", "xyxy") for each in (found, boxes)))
    objectness = torch.zeros_like(output[:, 4])
    objectness[picture, cells[:, 1], cells[:, 0]] = (1 - misfit.detach()).clamp(0)
    return (
        misfit.mean()
        + 10 * F.binary_cross_entropy_with_logits(output[:, 4], objectness)
        + F.binary_cross_entropy_with_logits(logits[:, 5:], F.one_hot(class_ids, len(CLASSES)).float())
    )


def main() -> None:
    head = AnchorHead(strides=(_STRIDE,), anchors=(((_ANCHOR, _ANCHOR),),))
    spec = Spec(classes=CLASSES, input_size=(SIDE, SIDE), size_multiple=16, head=head)
    network, seeds = place_network(_untrained_graph()).train(), itertools.count(_FIRST_SEED)

    def batch_loss() -> Tensor:
        images, marks = zip(*(draw_leaf(next(seeds)) for _ in range(8)), strict=True)
        with mixed_precision():
            (output,) = network(to_input(np.stack([np.asarray(image) for image in images]), spec.preprocessing))
        return _loss(output.float().cpu(), list(marks))

    train(network, batch_loss, rate=0.03, steps=400, seconds=3600, label="Training")
    save_model(fuse(Model.of(network.to_graph(), spec)), DETECTOR)


if __name__ == "__main__":
    main()
