"""Adam in the eigenbasis of each filter's gradients (Vyas et al., "SOAP", 2024), with steps relative to its size.

A pruned network has few weights and large maps, so this costs little beside the gradient. Unlike plain Adam it needs
no batch normalisation, whose noise in small batches undoes a good refit.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.9, 0.99
_REFRESH_STEPS = 50
_LONGEST_ROTATED = 640
_BIAS_SIZE = 0.5


class _State:
    """One parameter, seen as (outputs, inputs) or, when that is too long, (outputs, input channels, kernel cells)."""

    def __init__(self, parameter: Tensor) -> None:
        self.parameter = parameter
        self.size = float(parameter.detach().square().mean().sqrt()) if parameter.ndim > 1 else _BIAS_SIZE
        flat = parameter.ndim < 3 or parameter[0].numel() <= _LONGEST_ROTATED
        self.shape = (len(parameter), parameter[0].numel()) if flat else (*parameter.shape[:2], parameter[0, 0].numel())
        axes = [axis for axis, length in enumerate(self.shape) if 1 < length <= _LONGEST_ROTATED and parameter.ndim > 1]
        self.covariances = {axis: parameter.new_zeros((self.shape[axis],) * 2) for axis in axes}
        self.bases: dict[int, Tensor] = {}
        self.momentum, self.energy = parameter.new_zeros(self.shape), parameter.new_zeros(self.shape)

    def step(self, number: int, rate: float) -> None:
        assert self.parameter.grad is not None
        gradient = self.parameter.grad.reshape(self.shape)
        for axis, covariance in self.covariances.items():
            rows = gradient.movedim(axis, 0).flatten(1)
            covariance.addmm_(rows, rows.T, beta=_MEMORY)
        if number % _REFRESH_STEPS == 0 or number in (1, 2, 4, 8, 20):
            self._refresh()
        rotated = self._rotate(gradient)
        self.momentum.lerp_(rotated, 1 - _MOMENTUM)
        self.energy.lerp_(rotated.square(), 1 - _MEMORY)
        correction = (1 - _MEMORY**number) ** 0.5 / (1 - _MOMENTUM**number)
        update = self._rotate(self.momentum / self.energy.sqrt().add_(1e-12), back=True)
        self.parameter.sub_(update.reshape(self.parameter.shape), alpha=rate * self.size * correction)

    def _refresh(self) -> None:
        for axis, covariance in self.covariances.items():
            scaled = covariance / (covariance.trace() + 1e-30)
            basis = torch.linalg.eigh(scaled + 1e-7 * torch.eye(len(scaled), device=scaled.device)).eigenvectors
            change = self.bases[axis].T @ basis if axis in self.bases else basis
            self.momentum = _along(self.momentum, change, axis)
            self.energy = _along(self.energy, change.square(), axis)
            self.bases[axis] = basis

    def _rotate(self, values: Tensor, back: bool = False) -> Tensor:
        for axis, basis in self.bases.items():
            values = _along(values, basis.T if back else basis, axis)
        return values


def _along(values: Tensor, matrix: Tensor, axis: int) -> Tensor:
    return (values.movedim(axis, -1) @ matrix).movedim(-1, axis)


class Optimiser:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._states = [_State(parameter) for parameter in parameters]
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Use the gradients and clear them."""
        self._steps += 1
        for state in self._states:
            if state.parameter.grad is not None:
                state.step(self._steps, rate)
                state.parameter.grad = None
