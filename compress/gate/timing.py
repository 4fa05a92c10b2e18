"""Timing models in turns until a question about them is answered, then again to confirm bad news."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from compress.devices import Device
from compress.devices.local import Lineup, LocalDevice
from compress.gate.significance import Estimate, Verdict, estimate
from compress.loaders.options import AnyModel

LEAST_ROUNDS = 14
MOST_SECONDS = 2.0
_MOST_MEASUREMENTS = 3
_BATCH_SECONDS = 1.0


@dataclass(frozen=True)
class Trial:
    """The last model is the one on trial. Its time is divided by `scale`, and by the first model's if there are two."""

    models: Sequence[AnyModel]
    limit: float
    scale: float = 1.0

    def ratio(self, round_ms: Sequence[float]) -> float:
        return round_ms[-1] / self.scale / (round_ms[0] if len(round_ms) > 1 else 1)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    estimate: Estimate
    latency_ms: list[float]  # for each model
    ram_mb: list[float]
    rounds: int
    measurements: int = 1


def measure_once(device: Device, trial: Trial, stop_early: bool = True) -> Outcome:
    with _line_up(device, trial.models) as lineup:
        deadline = time.monotonic() + MOST_SECONDS
        rounds = [lineup.short_round() for _ in range(LEAST_ROUNDS)]
        while True:
            found = estimate([trial.ratio(round_ms) for round_ms in rounds])
            if time.monotonic() > deadline or (stop_early and found.is_clear(trial.limit)):
                break
            rounds += [lineup.short_round(), lineup.short_round()]  # once in each order
        latency_ms = [statistics.median(times) for times in zip(*rounds, strict=True)]
        return Outcome(found.verdict(trial.limit), found, latency_ms, lineup.ram_mb(), len(rounds))


def confirm(first: Outcome, measure_again: Callable[[], Outcome]) -> Outcome:
    """A slowdown must be measured twice. Each measurement has fresh processes, whose memory layout can be unlucky."""
    outcomes = [first]
    while True:
        verdicts = [outcome.verdict for outcome in outcomes]
        cleared = verdicts.count("ok") > verdicts.count("slower")
        if cleared or verdicts.count("slower") == 2:
            return replace(outcomes[-1], measurements=len(outcomes))
        if len(outcomes) == _MOST_MEASUREMENTS or verdicts == ["inconclusive", "inconclusive"]:
            return replace(outcomes[-1], verdict="inconclusive", measurements=len(outcomes))
        outcomes.append(measure_again())


def settle(device: Device, trial: Trial) -> Outcome:
    return confirm(measure_once(device, trial), lambda: measure_once(device, trial))


def _line_up(device: Device, models: Sequence[AnyModel]) -> AbstractContextManager["Lineup | _Batches"]:
    return device.line_up(models) if isinstance(device, LocalDevice) else nullcontext(_Batches(device, models))


class _Batches:
    """A phone interleaves models itself, and reports at the end. Each of its turns makes one round."""

    def __init__(self, device: Device, models: Sequence[AnyModel]) -> None:
        self._device, self._models = device, models
        self._rounds: list[list[float]] = []
        self._ram_mb: list[float] = []
        self._order = 1

    def short_round(self) -> list[float]:
        if not self._rounds:
            from compress.devices.phone import ROUNDS

            measured = self._device.measure(self._models[:: self._order], _BATCH_SECONDS)[:: self._order]
            self._order *= -1
            count = min(ROUNDS, *(len(each.samples_ms) for each in measured))
            slices = [np.array_split(each.samples_ms, count) for each in measured]
            self._rounds = [[float(np.median(part)) for part in parts] for parts in zip(*slices, strict=True)]
            self._ram_mb = [each.ram_mb for each in measured]
        return self._rounds.pop()

    def ram_mb(self) -> list[float]:
        return self._ram_mb
