"""Baselines and limits as users save and type them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compress.errors import InputError
from compress.gate.baseline import Figures, Scores, check_replaceable, read_baseline, write_baseline
from compress.gate.findings import against_baseline, compare
from compress.gate.limits import Limits


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n\n" + text.replace("  ", "\t") + "\n\n",
        lambda text: json.dumps(json.loads(text), sort_keys=True),
        lambda text: text.replace('"params": 432', '"params": 432.0'),
        lambda text: text.replace('"params": 432', '"params": "432"'),
    ],
)
def test_a_baseline_reads_the_same_however_it_is_saved(baseline, save):
    clean = read_baseline(baseline)
    baseline.write_bytes(save(baseline.read_text()).encode())
    assert read_baseline(baseline) == clean
    check_replaceable(baseline)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "upgrade compress"),
        ('"params": 432,', '"params": 432, "params": 999,', "'params' is given twice"),
        ('    "params": 432,', '<<<<<<< HEAD\n"params": 432,\n=======\n"params": 9,\n>>>>>>> x', "merge conflict"),
        ('"params": 432,', "", "model.params"),
        ('"runtime": "ncnn"', '"runtime": "ncnn."', "model.runtime"),
        ('"params"', '"parameters"', "model.param"),
        ('"params": 432', '"params": NaN', "model.params"),
        ('"params": 432', '"params": -1', "model.params"),
        ('"params": 432', '"params": "1,432"', "model.params"),
        ('"params": 432,', '"params": 432,,', "line 10"),
    ],
)
def test_a_damaged_baseline_is_refused_by_name(baseline, old, new, cause):
    baseline.write_text(baseline.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"baseline.json: .*{cause}"):
        read_baseline(baseline)


def test_update_may_replace_an_empty_file_or_a_damaged_figure_but_not_a_newer_version(baseline):
    text = baseline.read_text()
    for content in ("", text.replace('"params": 432', '"params": -1')):
        baseline.write_text(content)
        check_replaceable(baseline)
    baseline.write_text(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="upgrade compress"):
        check_replaceable(baseline)


def test_update_writes_through_a_link(baseline, tmp_path):
    (tmp_path / "link.json").symlink_to("target.json")
    write_baseline(tmp_path / "link.json", read_baseline(baseline))
    assert (tmp_path / "target.json").read_text() == baseline.read_text()


def test_accuracy_that_only_one_side_has_is_never_passed_in_silence():
    plain = Figures(runtime="ncnn", input=(8, 8), params=1, size_mb=1, gflops=1)
    scored = plain.model_copy(update={"accuracy": Scores(metrics={"top1": 0.9}, images=5, data_digest="a")})
    assert against_baseline(plain, scored, Path("b.json"), Limits.parse())[-1].status == "not compared"
    with pytest.raises(InputError, match="holds no accuracy"):
        against_baseline(scored, plain, Path("b.json"), Limits.parse())


def test_limits_are_percent_and_points():
    limits = Limits.parse([" Latency_ms = 10% ", "top1=0.5"], {"params": 2e6}, "map50=45")
    assert (limits.tolerances["latency_ms"], limits.tolerances["top1"], limits.tolerances["gflops"]) == (
        0.1,
        0.005,
        0.01,
    )
    assert (limits.maxima, limits.minima) == ({"params": 2e6}, {"map50": 0.45})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"maximum": ["latency=30"]}, "the names are .*latency_ms"),
        ({"maximum": ["map50=30"]}, "the names are"),
        ({"maximum": ["latency_ms=30", "latency_ms=40"]}, "twice"),
        ({"maximum": ["latency_ms=0"]}, "above 0"),
        ({"minimum": ["map50=0.45"]}, "give points"),
        *(({"maximum": [f"size_mb={text}"]}, "plain number") for text in ("", "1,5", "5%", "nan", "inf", "-1")),
    ],
)
def test_a_limit_that_could_be_misread_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Limits.parse(**arguments)


@given(st.integers(1, 10**6), st.integers(0, 50))
def test_a_figure_passes_up_to_its_tolerance_and_no_further(hundreds, percent):
    limit = hundreds * (100 + percent)
    assert compare("params", limit, "baseline", hundreds * 100, percent / 100).status == "ok"
    assert compare("params", limit + 1, "baseline", hundreds * 100, percent / 100).status == "regressed"
    assert compare("top1", 0.7 - percent / 100, "baseline", 0.7, percent / 100).status == "ok"
    assert compare("top1", 0.699 - percent / 100, "baseline", 0.7, percent / 100).status == "regressed"
