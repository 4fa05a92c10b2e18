"""What channels are worth: the loss that would remain after a refit without them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compress.model.graph import Array
from compress.passes.calibration import InputStatistics


class Reader:
    """One dense layer's view of its input channels.

    A channel's worth to it is its gradient energy times the variance that the other channels cannot predict,
    which is one over the diagonal of the inverse covariance. Removing a channel updates that inverse by rank one.
    """

    def __init__(self, statistics: InputStatistics) -> None:
        variance = np.maximum(statistics.covariance.diagonal(), 0)
        self.energy = statistics.gradient_energy
        self.inverse = np.linalg.inv(statistics.covariance + np.diag(1e-3 * variance + 1e-6 * variance.mean() + 1e-12))


class _Trial:
    """Removals from one reader, held as the factors of a low-rank update until they are committed."""

    def __init__(self, reader: Reader, channels: Array) -> None:
        self.reader, self.channels = reader, channels
        self.diagonal = reader.inverse.diagonal().copy()
        self.factors = np.zeros((0, len(self.diagonal)))

    def worth(self) -> Array:
        return self.reader.energy[self.channels] / np.maximum(self.diagonal[self.channels], 1e-30)

    def remove(self, index: int) -> None:
        channel = self.channels[index]
        column = self.reader.inverse[channel] - self.factors[:, channel] @ self.factors
        factor = column / np.sqrt(max(column[channel], 1e-30))
        self.factors = np.vstack([self.factors, factor])
        self.diagonal -= factor**2


@dataclass(frozen=True)
class Removals:
    """A group's least useful members, in the order in which to remove them."""

    members: Array
    total_worth: Array  # of the first 1, 2, ... of them


Reading = tuple[Reader, Array]  # a reader, and its channel for each member of a group; one reader may appear twice


def plan_removals(readings: Sequence[Reading], alive: Array, count: int) -> Removals:
    trials = [_Trial(*reading) for reading in readings]
    barred = np.where(alive, 0.0, np.inf)
    members, worths = [], []
    for _ in range(count):
        worth = sum((trial.worth() for trial in trials), barred)
        member = int(worth.argmin())
        members.append(member)
        worths.append(worth[member])
        barred[member] = np.inf
        for trial in trials:
            trial.remove(member)
    return Removals(np.array(members), np.cumsum(worths))


def commit_removals(readings: Sequence[Reading], members: Array) -> None:
    for reader, channels in readings:
        gone = channels[members]
        rows = reader.inverse[gone]
        reader.inverse -= rows.T @ np.linalg.solve(rows[:, gone], rows)
