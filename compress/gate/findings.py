"""One row of a check: a figure, what it was held against, and how that went."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from compress.errors import InputError
from compress.gate.baseline import Figures
from compress.gate.limits import ACCURACY_TOLERANCES, COUNTED, Limits
from compress.model.spec import format_size

Status = Literal["ok", "regressed", "missed", "changed", "inconclusive", "not compared", "measured"]
Against = Literal["baseline", "old model", "budget"]
FAILURES = ("regressed", "missed", "changed")
_ROUNDING = 1e-12  # a figure exactly at its limit passes
_RENEW = "check like against like, or record it again with --update"


@dataclass(frozen=True)
class Finding:
    metric: str
    status: Status
    value: float | str | None
    against: Against | None = None
    reference: float | str | None = None
    change: float | None = None  # a fraction: of the reference for costs, of 1 for accuracy
    tolerance: float | None = None
    note: str = ""


def compare(metric: str, value: float, against: Against, reference: float, tolerance: float = 0.0) -> Finding:
    """For figures that come out the same each time."""
    change: float | None
    if metric in ACCURACY_TOLERANCES:
        change, worse = value - reference, value < reference - tolerance - _ROUNDING
    else:
        change, worse = value / reference - 1 if reference else None, value > reference * (1 + tolerance + _ROUNDING)
    if against == "budget":
        return Finding(metric, "missed" if worse else "ok", value, against, reference, change)
    return Finding(metric, "regressed" if worse else "ok", value, against, reference, change, tolerance)


def values(figures: Figures) -> dict[str, float]:
    counted = {metric: getattr(figures, metric) for metric in COUNTED}
    return counted | dict(figures.accuracy.metrics if figures.accuracy else {})


def against_baseline(new: Figures, old: Figures, path: Path, limits: Limits) -> list[Finding]:
    if new.runtime != old.runtime:
        raise InputError(f"{path}: records a model for {old.runtime}, but this one is for {new.runtime}; {_RENEW}")
    if new.accuracy and not old.accuracy:
        raise InputError(f"{path}: holds no accuracy to compare with; record it with --data and --update")
    if new.accuracy and old.accuracy and new.accuracy.data_digest != old.accuracy.data_digest:
        counts = f"{old.accuracy.images} pictures then, {new.accuracy.images} now"
        raise InputError(f"{path}: was recorded on other pictures or labels ({counts}); {_RENEW}")
    unrecorded = sorted(values(new).keys() - values(old).keys())
    if unrecorded:
        raise InputError(f"{path}: holds no {unrecorded[0]}; {_RENEW}")
    note = "another input size changes FLOPs, latency and accuracy; accept it with --update"
    return _input_change(new, "baseline", old, "changed", note) + _compare_all(new, "baseline", old, limits)


def against_old_figures(new: Figures, old: Figures, limits: Limits) -> list[Finding]:
    note = "each model runs at its own size; --imgsz sets both"
    return _input_change(new, "old model", old, "not compared", note) + _compare_all(new, "old model", old, limits)


def against_budgets(measured: Mapping[str, float], limits: Limits) -> list[Finding]:
    """All but latency, which needs more than one figure to judge."""
    budgets = {metric: bound for metric, bound in (limits.maxima | limits.minima).items() if metric != "latency_ms"}
    return [compare(metric, measured[metric], "budget", bound) for metric, bound in budgets.items()]


def _input_change(new: Figures, against: Against, old: Figures, status: Status, note: str) -> list[Finding]:
    if new.input == old.input:
        return []
    return [Finding("input", status, format_size(new.input), against, format_size(old.input), note=note)]


def _compare_all(new: Figures, against: Against, old: Figures, limits: Limits) -> list[Finding]:
    now = values(new)
    return [
        compare(metric, now[metric], against, reference, limits.tolerances[metric])
        if metric in now
        else Finding(metric, "not compared", None, against, reference, note="give --data to compare accuracy")
        for metric, reference in values(old).items()
    ]
