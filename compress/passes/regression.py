"""Ridge regression, for one set of inputs and any number of right-hand sides."""

import torch
from torch import Tensor, nn

_WIDEST_BLOCK = 192


class Ridge:
    """`x` is centred, and shaped (sample, feature) after any group axes. Few samples shrink the solution more."""

    def __init__(self, x: Tensor) -> None:
        self._x, gram = x, _gram(x).double()
        spread = gram.diagonal(dim1=-2, dim2=-1)
        shrinkage = 1e-4 + 0.1 * x.shape[-1] / x.shape[-2]
        spread += shrinkage * (spread + 0.01 * spread.mean(-1, keepdim=True)) + 1e-6
        self._factors, self._pivots = torch.linalg.lu_factor(gram)

    def solve(self, y: Tensor) -> Tensor:
        return torch.linalg.lu_solve(self._factors, self._pivots, (self._x.mT @ y).double()).float()


class LayerFit:
    """A layer's weights, as the least change that maps its `patches` to the outputs last aimed at, with `added`."""

    def __init__(self, layer: nn.Module, patches: Tensor, added: Tensor) -> None:
        self._weight, self._bias = layer.get_parameter("weight"), layer.get_parameter("bias")
        self._groups, self._added = getattr(layer, "groups", 1), added
        x = self._grouped(patches)
        self._x_mean = x.mean(-2, keepdim=True)
        self._x, self._present = x - self._x_mean, self._weight.reshape(self._groups, -1, x.shape[-1]).mT.squeeze(0)
        self._ridge, self._before = Ridge(self._x), self._x @ self._present

    def aim_at(self, outputs: Tensor) -> None:
        y = self._grouped(outputs - self._added)
        self._y_mean = y.mean(-2, keepdim=True)
        self._change = self._ridge.solve(y - self._y_mean - self._before)

    def outputs(self) -> Tensor:
        grouped = (self._x @ self._change).add_(self._before).add_(self._y_mean)
        return grouped.transpose(0, -2).flatten(1).add_(self._added)

    def store(self) -> None:
        solved = self._present + self._change
        self._weight.copy_(solved.mT.reshape(self._weight.shape))
        self._bias.copy_((self._y_mean - self._x_mean @ solved).flatten())

    def _grouped(self, rows: Tensor) -> Tensor:
        """Without a group axis where there is one group, since torch multiplies stacks of matrices more slowly."""
        return rows.reshape(len(rows), self._groups, -1).transpose(0, 1).squeeze(0)


def _gram(x: Tensor) -> Tensor:
    """In blocks, since its symmetry then saves half of the work."""
    if x.shape[-1] <= _WIDEST_BLOCK:
        return x.mT @ x
    left, right = (half.contiguous() for half in x.tensor_split(2, -1))
    cross = left.mT @ right
    return torch.cat([torch.cat([_gram(left), cross], -1), torch.cat([cross.mT, _gram(right)], -1)], -2)
