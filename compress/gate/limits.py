"""How much worse a figure may get, and the absolute budgets that it must keep."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from compress.errors import InputError

COUNTED = ("params", "size_mb", "gflops")
# Percent of the reference.
COST_TOLERANCES = {**dict.fromkeys(COUNTED, 1.0), "latency_ms": 5.0, "ram_mb": 10.0}
# Points.
ACCURACY_TOLERANCES = dict.fromkeys(("map50", "map50_95", "top1"), 1.0)

# {"latency_ms": 30}, or as typed: ["latency_ms=30"].
Settings = Mapping[str, float | str] | Iterable[str]


@dataclass(frozen=True)
class Limits:
    tolerances: dict[str, float]  # fractions: of the reference for costs, of 1 for accuracy
    maxima: dict[str, float]
    minima: dict[str, float]  # from 0 to 1

    @classmethod
    def parse(cls, tolerance: Settings = (), maximum: Settings = (), minimum: Settings = ()) -> "Limits":
        defaults = COST_TOLERANCES | ACCURACY_TOLERANCES
        tolerances = defaults | _parse("--tolerance", tolerance, defaults, unit="%")
        minima = _parse("--min", minimum, ACCURACY_TOLERANCES, unit="%")
        for metric, points in minima.items():
            # 0.45 is far more likely meant as 45 points, and as 0.45 points it could never be missed.
            if not 1 < points <= 100:
                raise InputError(f"--min {metric}={points:g}: give points, above 1 and up to 100, such as {metric}=45")
        maxima = _parse("--max", maximum, COST_TOLERANCES)
        for metric, most in maxima.items():
            if most == 0:
                raise InputError(f"--max {metric}=0: a budget must be above 0")
        return cls(_fractions(tolerances), maxima, _fractions(minima))


def _fractions(percents: dict[str, float]) -> dict[str, float]:
    return {metric: percent / 100 for metric, percent in percents.items()}


def _parse(option: str, settings: Settings, metrics: Iterable[str], unit: str = "") -> dict[str, float]:
    if isinstance(settings, Mapping):
        settings = [f"{metric}={value}" for metric, value in settings.items()]
    parsed: dict[str, float] = {}
    for setting in [settings] if isinstance(settings, str) else settings:
        metric, _, text = (part.strip() for part in setting.lower().partition("="))
        if metric not in metrics:
            raise InputError(f"{option} {setting}: expected NAME=NUMBER; the names are {', '.join(metrics)}")
        if metric in parsed:
            raise InputError(f"{option} {setting}: {metric} is given twice")
        try:
            parsed[metric] = float(text.removesuffix(unit))
        except ValueError:
            parsed[metric] = math.nan
        if not 0 <= parsed[metric] < math.inf:
            raise InputError(f"{option} {setting}: expected a plain number of 0 or more, such as {metric}=2.5")
    return parsed
