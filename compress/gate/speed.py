"""Latency and RAM, against an old model, a stored timing or a budget."""

from dataclasses import replace

from compress.devices import Device
from compress.gate.baseline import Timing
from compress.gate.findings import Finding, Status, compare
from compress.gate.limits import Limits
from compress.gate.machine import describe_machine, differences
from compress.gate.timing import Outcome, Trial, confirm, measure_once, settle
from compress.gate.yardstick import yardstick
from compress.loaders.options import AnyModel
from compress.runtimes import runtime_name

# The yardstick follows a model's ups and downs only roughly, so a stored latency gets this much more room.
STORED_MARGIN = 0.15
_MOST_DRIFT = 1.25
_STATUS: dict[str, Status] = {"ok": "ok", "slower": "regressed", "inconclusive": "inconclusive"}
_USE_AGAINST = "--against OLD_MODEL times both models here and now"


def against_old_model(
    device: Device, new: AnyModel, old: AnyModel, limits: Limits, calmer: Device | None = None
) -> list[Finding]:
    """`calmer` is the device at one thread, to turn to when several are too noisy to judge."""
    tolerance = limits.tolerances["latency_ms"]
    trial = Trial([old, new], 1 + tolerance)
    outcome, remark = measure_once(device, trial), ""
    is_noisy = not outcome.estimate.is_clear(trial.limit)
    if not (calmer and is_noisy):
        outcome = confirm(outcome, lambda: measure_once(device, trial))
    if calmer and (is_noisy or outcome.verdict == "inconclusive"):
        outcome, remark = settle(calmer, trial), f"; timed on 1 thread, as {device.threads} gave no clear answer"
    if outcome.verdict == "inconclusive":
        remark += "; the machine is too noisy, or the change too near the tolerance, to tell"
    (old_ms, new_ms), change = outcome.latency_ms, outcome.estimate.ratio - 1
    note = _evidence(outcome) + remark
    return [
        Finding("latency_ms", _STATUS[outcome.verdict], new_ms, "old model", old_ms, change, tolerance, note),
        compare("ram_mb", outcome.ram_mb[1], "old model", outcome.ram_mb[0], limits.tolerances["ram_mb"]),
    ]


def against_stored(device: Device, model: AnyModel, stored: Timing, limits: Limits) -> list[Finding]:
    other = differences(stored.machine, describe_machine(device.environment(), runtime_name(model)))
    if other or stored.threads != device.threads:
        why = f"with --threads {stored.threads}"
        if "host" in other or stored.threads == device.threads:
            why = f"on another machine or other software (differing in {', '.join(other)})"
        note = f"the baseline was timed {why}; {_USE_AGAINST}"
        return [replace(found, status="not compared", against="baseline", note=note) for found in alone(device, model)]
    tolerance = limits.tolerances["latency_ms"]
    with yardstick() as ruler:
        trial = Trial([ruler, model], 1 + tolerance + STORED_MARGIN, stored.latency_ms / stored.yardstick_ms)
        outcome = settle(device, trial)
    return [
        judge_stored(outcome, stored, tolerance),
        compare("ram_mb", outcome.ram_mb[1], "baseline", stored.ram_mb, limits.tolerances["ram_mb"]),
    ]


def judge_stored(outcome: Outcome, stored: Timing, tolerance: float) -> Finding:
    """A verdict needs the clock and the yardstick to agree, on a machine that is about as fast as it was."""
    yardstick_ms, latency_ms = outcome.latency_ms
    by_clock, pace = latency_ms / stored.latency_ms, yardstick_ms / stored.yardstick_ms
    drift, allowed = max(pace, 1 / pace), tolerance + STORED_MARGIN
    status: Status = "inconclusive"
    if outcome.verdict == "ok" and by_clock <= 1 + allowed and min(by_clock, by_clock / pace) <= 1 + tolerance:
        status = "ok"
    elif outcome.verdict == "slower" and drift <= _MOST_DRIFT and by_clock / drift > 1 + allowed:
        status = "regressed"
    note = f"a fixed yardstick network took {pace:.2f} times as long as for the baseline"
    note += f"; {_USE_AGAINST}" if status == "inconclusive" else ""
    return Finding("latency_ms", status, latency_ms, "baseline", stored.latency_ms, by_clock - 1, allowed, note)


def against_budget(device: Device, model: AnyModel, most_ms: float) -> Finding:
    outcome = settle(device, Trial([model], 1, most_ms))
    status = "missed" if outcome.verdict == "slower" else _STATUS[outcome.verdict]
    change = outcome.estimate.ratio - 1
    return Finding("latency_ms", status, outcome.latency_ms[0], "budget", most_ms, change, note=_evidence(outcome))


def alone(device: Device, model: AnyModel) -> list[Finding]:
    outcome = measure_once(device, Trial([model], limit=0))
    return as_measured(outcome.latency_ms[0], outcome.ram_mb[0])


def as_measured(latency_ms: float, ram_mb: float) -> list[Finding]:
    return [Finding("latency_ms", "measured", latency_ms), Finding("ram_mb", "measured", ram_mb)]


def record_timing(device: Device, model: AnyModel) -> Timing:
    with yardstick() as ruler:
        outcome = measure_once(device, Trial([ruler, model], limit=0), stop_early=False)
    latency_ms = outcome.latency_ms[1]
    return Timing(
        latency_ms=round(latency_ms, 4),
        ram_mb=round(outcome.ram_mb[1], 1),
        yardstick_ms=round(latency_ms / outcome.estimate.ratio, 4),
        threads=device.threads,
        machine=describe_machine(device.environment(), runtime_name(model)),
    )


def _evidence(outcome: Outcome) -> str:
    found = outcome.estimate
    interval = f"between {found.low - 1:+.1%} and {found.high - 1:+.1%} in {outcome.rounds} rounds"
    return interval + (f", the last of {outcome.measurements} measurements" if outcome.measurements > 1 else "")
