"""Choosing cores, and reading what phones and timings say."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compress.devices.cores import choose_cores
from compress.devices.measurement import Measurement
from compress.devices.phone_facts import parse_identity, parse_state
from compress.errors import InputError

# Four little cores, three big ones and a prime one.
CLOCKS = dict(enumerate([1_804_800] * 4 + [2_419_200] * 3 + [2_841_600]))


@pytest.mark.parametrize(
    ("kind", "threads", "expected"),
    [
        (None, None, ([4, 5, 6, 7], 4)),
        (None, 1, ([7], 1)),
        (None, 6, ([2, 3, 4, 5, 6, 7], 6)),
        ("little", None, ([0, 1, 2, 3], 4)),
        ("little", 1, ([3], 1)),
        ("all", None, (list(range(8)), 8)),
        ("all", 2, (list(range(8)), 2)),
    ],
)
def test_cores_of_a_three_cluster_phone(kind, threads, expected):
    assert choose_cores(CLOCKS, kind, threads) == expected


def test_cores_that_are_not_there_are_refused():
    with pytest.raises(InputError, match="only 4 big cores"):
        choose_cores(CLOCKS, "big", 5)
    with pytest.raises(InputError, match="all alike"):
        choose_cores({0: 0, 1: 0}, "little", None)


@given(st.dictionaries(st.integers(0, 15), st.integers(0, 4_000_000), min_size=1))
def test_by_default_no_core_left_out_is_faster_than_one_used(clocks):
    cores, threads = choose_cores(clocks, None, None)
    assert 1 <= threads == len(cores) <= 4
    assert all(clocks[other] <= min(clocks[core] for core in cores) for other in clocks.keys() - set(cores))


@pytest.mark.parametrize(
    ("extra", "machine", "emulated"),
    [
        ("", "aarch64", False),
        ("", "armv8l", False),
        ("", "x86_64", True),
        ("[ro.boot.qemu]: [1]", "aarch64", True),
        ("[ro.hardware]: [ranchu]", "aarch64", True),
    ],
)
def test_emulators_and_translators_are_recognised(extra, machine, emulated):
    lines = ["[ro.board.platform]: [lahaina]", "[ro.soc.model]: []", "[ro.product.cpu.abi]: [armeabi-v7a]", extra]
    identity = parse_identity("\r\n".join([*lines, f"[machine]: [{machine}]", ""]))
    assert (identity.soc, identity.abis) == ("lahaina", ("armeabi-v7a",))
    assert identity.emulates("armeabi-v7a") == emulated


def test_what_a_phone_does_not_report_is_not_made_up():
    assert set(parse_state("Can't find service: thermalservice\n").values()) == {None}


@pytest.mark.parametrize(
    ("samples", "steady"),
    [([10.0] * 19 + [90.0], True), ([10.0] * 10 + [13.0] * 10, False), ([10.0], False)],
)
def test_a_swinging_latency_is_inconclusive_but_one_hiccup_is_not(samples, steady):
    assert Measurement(tuple(samples), 0, 0, 0, 100, 1).steady == steady
