"""Structures that equal one convolution, written as that convolution."""

from collections.abc import Sequence

import numpy as np

from compress.loaders.yolo.block import Block
from compress.model.builder import conv_attrs
from compress.model.fusing import fold_into
from compress.model.graph import Array, Node


def space_to_depth(block: Block, x: str) -> str:
    """Each 2x2 cell's pixels as channels. NCNN has no strided slice, so a convolution picks them."""
    channels = 4 * block.channels(x)
    picks = np.eye(channels, dtype=np.float32).reshape(channels, channels, 1, 1)
    picked = block.add_conv(x, _spread(picks), None, conv_attrs(stride=2))
    block.rebuild.space_to_depth.add(picked)
    return picked


def absorb_space_to_depth(block: Block, name: str) -> str:
    """space_to_depth -> conv  becomes  conv with twice the kernel, stride and padding"""
    conv = block.node(name)
    if conv.inputs[0] not in block.rebuild.space_to_depth or not conv.is_dense or conv.attrs["dilation"] != (1, 1):
        return name
    doubled = {key: tuple(2 * side for side in conv.attrs[key]) for key in ("stride", "padding")}
    source = block.node(conv.inputs[0]).inputs[0]
    return block.add_conv(source, _spread(conv.weight), conv.weights.get("bias"), {**conv.attrs, **doubled})


def _spread(weight: Array) -> Array:
    """Input channels are ordered by column in the cell, then row, then the picture's channel."""
    outputs, inputs, height, width = weight.shape
    cells = weight.reshape(outputs, 2, 2, inputs // 4, height, width)
    return cells.transpose(0, 3, 4, 2, 5, 1).reshape(outputs, inputs // 4, 2 * height, 2 * width)


def sum_of_branches(block: Block, x: str, branches: Sequence[str], identity: str = "") -> str:
    """Parallel convolutions of centred kernels, the largest first, and perhaps a batch norm of the input itself."""
    convs = [_as_conv(block, x, block[branch](x)) for branch in branches]
    main = convs[0]
    if identity in block:
        outputs, group_width = main.weight.shape[:2]
        copy = np.tile(np.eye(group_width), (outputs // group_width, 1))[:, :, None, None]
        copied = block.add_conv(x, copy, None, conv_attrs(groups=main.attrs["groups"]))
        convs.append(_as_conv(block, x, block[identity](copied)))
    weight = np.zeros_like(main.weight)
    for conv in convs:
        rows, columns = np.subtract(main.weight.shape[2:], conv.weight.shape[2:]) // 2
        centred = (conv.attrs["padding"][0] + rows, conv.attrs["padding"][1] + columns)
        if {**conv.attrs, "padding": centred} != main.attrs or conv.attrs["dilation"] != (1, 1):
            raise block.refusal("whose branches do not line up")
        weight += np.pad(conv.weight, ((0, 0), (0, 0), (rows, rows), (columns, columns)))
    return block.add_conv(x, weight, np.sum([conv.bias for conv in convs], axis=0), main.attrs)


def with_implicit(block: Block, name: str, added: Array, factors: Array) -> str:
    """factors * conv(x + added)  becomes  conv(x)"""
    conv = block.node(name)
    if not conv.is_dense or conv.weight.shape[2:] != (1, 1):
        raise block.refusal("where a 1x1 convolution belongs")
    bias = (conv.bias + conv.weight[:, :, 0, 0] @ added.ravel()) * factors.ravel()
    return block.add_conv(conv.inputs[0], conv.weight * factors.reshape(-1, 1, 1, 1), bias, conv.attrs)


def _as_conv(block: Block, x: str, end: str) -> Node:
    last = block.node(end)
    conv = block.node(last.inputs[0]) if last.op == "batch_norm" else last
    if conv.op != "conv" or conv.inputs != (x,):
        raise block.refusal("with a branch that is not one convolution")
    return conv if conv is last else fold_into(conv, last)
