"""Recognising what a chain of reshapes, transposes and slices does, by sending numbered positions through it.

A channel shuffle, a split and YOLOv5's Focus are each spelt in many ways, but always move the same numbers.
"""

import math
from typing import Any

import numpy as np

from compress.loaders.onnx_proto import Shape
from compress.model.graph import Array

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
LAYOUTS = (*RESHAPES, "Transpose", "Slice", "Split", "Gather", "SpaceToDepth")


def positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def slices(operands: list[Any], attrs: dict[str, Any]) -> dict[int, slice]:
    """A Slice node's ranges by axis. Before opset 10 they were attributes."""
    given = dict(zip(("starts", "ends", "axes", "steps"), operands, strict=False))
    given = attrs | {key: value.tolist() for key, value in given.items() if value is not None}
    count = len(given["starts"])
    ranges = map(slice, given["starts"], given["ends"], given.get("steps", [1] * count))
    return dict(zip(given.get("axes", range(count)), ranges, strict=True))


def move(op_type: str, x: Array, operands: list[Any], attrs: dict[str, Any], shapes: list[Shape]) -> list[Array]:
    """A layout node's outputs, whose shapes are known."""
    axis = attrs.get("axis", 0)
    if op_type == "Transpose":
        return [x.transpose(attrs.get("perm"))]
    if op_type == "Split":
        return np.split(x, np.cumsum([shape[axis] for shape in shapes[:-1]], dtype=int), axis)
    if op_type == "Gather":
        return [np.take(x, operands[0], axis)]
    if op_type == "Slice":
        for axis, part in slices(operands, attrs).items():
            x = x[(slice(None),) * (axis % x.ndim) + (part,)]
    elif op_type == "SpaceToDepth":
        side = attrs["blocksize"]
        x = x.reshape(*x.shape[:2], -1, side, x.shape[3] // side, side).transpose(0, 3, 5, 1, 2, 4)
    return [x.reshape(shapes[0])]


def picked_channels(moved: Array, source: Shape) -> Array | None:
    """The source's channel for each of ours, if whole maps were moved and nothing else."""
    if moved.ndim != 4 or (len(moved), *moved.shape[2:]) != (1, *source[2:]) or not moved.size:
        return None
    channels = moved[0, :, 0, 0] // math.prod(source[2:])
    return channels if np.array_equal(moved, positions(source)[:, channels]) else None


def shuffle_groups(channels: Array, total: int) -> tuple[int, int] | None:
    """(groups, start) if these channels are a run of a shuffle of `total`. One group is no shuffle."""
    for groups in (count for count in range(1, max(total, 2)) if total % count == 0):
        order = np.arange(total).reshape(groups, -1).T.ravel()
        start = int(np.argmax(order == channels[0]))
        if np.array_equal(order[start : start + len(channels)], channels):
            return groups, start
    return None


def block_taps(moved: Array, source: Shape) -> tuple[int, tuple[Array, ...]] | None:
    """For space-to-depth: the block's side, and the (channel, row, column) within it that each channel takes."""
    if moved.ndim != 4 or len(moved) != 1 or not moved.size:
        return None
    side = source[2] // moved.shape[2]
    if side < 2 or (moved.shape[2] * side, moved.shape[3] * side) != source[2:]:
        return None
    taps = np.unravel_index(moved[0, :, 0, 0], source[1:])
    blocks = positions(source)[0, 0, ::side, ::side]
    in_first_block = max(taps[1].max(), taps[2].max()) < side
    return (side, taps) if in_first_block and np.array_equal(moved[0], moved[0, :, :1, :1] + blocks) else None
