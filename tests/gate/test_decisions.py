"""The real decision path on made-up timings, whose truth is known."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import quantile_test

from compress.devices.measurement import Measurement
from compress.gate import speed, timing
from compress.gate.baseline import Timing
from compress.gate.limits import Limits
from compress.gate.machine import describe_machine, differences
from compress.gate.significance import Estimate, estimate
from compress.gate.timing import Outcome, confirm


class NoisyDevice:
    """Its models are their true milliseconds. Its pace wanders, and one turn in ten is interrupted."""

    def __init__(self, seed, noise=0.02, threads=1):
        self.dice, self.noise, self.threads = random.Random(seed), noise, threads

    def measure(self, models, seconds):
        paces = [self.dice.uniform(1, 2) for _ in range(5)]
        return [Measurement(tuple(self._turn(ms * pace) for pace in paces), 0, 0, 0, 100, 50) for ms in models]

    def _turn(self, ms):
        return ms * self.dice.lognormvariate(0, self.noise) * (3 if self.dice.random() < 0.1 else 1)


def latency(device, new_ms, **arguments):
    return speed.against_old_model(device, new_ms, 20, Limits.parse(), **arguments)[0]


@given(st.lists(st.floats(0.1, 10), min_size=7, max_size=120))
def test_the_interval_is_the_exact_one_of_the_median(ratios):
    found, expected = estimate(ratios), quantile_test(ratios).confidence_interval(0.98)
    assert (found.low, found.high) == (expected.low, expected.high)


def test_a_few_rounds_prove_nothing():
    assert estimate([2.0] * 6) == Estimate(2.0, 0.0, math.inf)
    assert estimate([2.0] * 6).verdict(1.05) == "inconclusive"


def test_a_regression_needs_size_and_significance():
    assert Estimate(1.10, 1.02, 1.2).verdict(1.05) == "slower"
    assert Estimate(1.02, 1.01, 1.03).verdict(1.05) == "ok"
    assert Estimate(1.30, 0.9, 1.6).verdict(1.05) == "inconclusive"


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("ok", "ok"),
        ("slower slower", "slower"),
        ("slower ok ok", "ok"),
        ("slower ok slower", "slower"),
        ("slower inconclusive inconclusive", "inconclusive"),
        ("slower ok inconclusive", "inconclusive"),
        ("inconclusive ok", "ok"),
        ("inconclusive inconclusive", "inconclusive"),
    ],
)
def test_a_slowdown_must_be_measured_twice(verdicts, expected):
    outcomes = (Outcome(verdict, Estimate(1, 1, 1), [], [], 14) for verdict in verdicts.split())
    outcome = confirm(next(outcomes), lambda: next(outcomes))
    assert (outcome.verdict, outcome.measurements) == (expected, len(verdicts.split()))


def test_noise_raises_no_alarm_and_hides_no_slowdown(monkeypatch):
    monkeypatch.setattr(timing, "MOST_SECONDS", 60)
    assert {latency(NoisyDevice(seed), 20).status for seed in range(100)} == {"ok"}
    assert {latency(NoisyDevice(seed), 22).status for seed in range(100)} == {"regressed"}


def test_wild_noise_is_inconclusive_and_one_thread_then_settles_it(monkeypatch):
    monkeypatch.setattr(timing, "MOST_SECONDS", -1)
    assert latency(NoisyDevice(0, noise=2), 24).status == "inconclusive"
    settled = latency(NoisyDevice(0, noise=2, threads=4), 24, calmer=NoisyDevice(0))
    assert settled.status == "regressed"
    assert "timed on 1 thread" in settled.note


@pytest.mark.parametrize(
    ("yardstick_ms", "latency_ms", "expected"),
    [
        (5, 10.2, "ok"),
        (5.5, 11, "ok"),  # the machine is a little slower
        (5, 11.5, "inconclusive"),  # within what a machine drifts by
        (5, 13, "regressed"),
        (5.5, 20, "regressed"),
        (10, 20, "inconclusive"),  # the machine is half as fast
        (10, 60, "inconclusive"),  # so busy that the yardstick proves nothing
        (4, 10, "inconclusive"),  # the clock and the yardstick disagree
    ],
)
def test_a_stored_latency_fails_only_on_a_steady_machine(yardstick_ms, latency_ms, expected):
    stored = Timing(latency_ms=10, ram_mb=50, yardstick_ms=5, threads=1, machine={})
    found = estimate([latency_ms / yardstick_ms / 2] * 14)
    outcome = Outcome(found.verdict(1.05 + speed.STORED_MARGIN), found, [yardstick_ms, latency_ms], [], 14)
    assert speed.judge_stored(outcome, stored, 0.05).status == expected


def test_like_machines_are_told_apart(monkeypatch):
    phone = {"device": "adb:A1", "cpu": "SM8550", "before": {"thermal": "none"}}
    described = describe_machine(phone, "ncnn")
    assert differences(described, describe_machine(phone | {"before": {"thermal": "light"}}, "ncnn")) == []
    assert differences(described, describe_machine(phone | {"device": "adb:B2"}, "ncnn")) == ["host"]
    runner = describe_machine({"device": "local"}, "ncnn")
    monkeypatch.setenv("RUNNER_NAME", "another runner with the same host name")
    assert differences(runner, describe_machine({"device": "local"}, "ncnn")) == ["host"]
