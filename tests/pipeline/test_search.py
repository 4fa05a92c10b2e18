"""`run` with its search, on the demo's detector. How fast the result is belongs to the benchmarks."""

import json

import pytest

import compress
from compress.example import DETECTOR
from compress.formats.ncnn_forms import CURVES
from compress.formats.ncnn_param import read_param
from compress.model.file import model_digest
from compress.passes.prune import Prune
from compress.pipeline import execute, searching
from compress.pipeline.job import Job
from compress.search.candidates import Workshop
from compress.search.ladder import Ladder
from compress.search.opinions import SecondOpinions
from compress.search.sizes import Resize


@pytest.fixture
def scripted(monkeypatch, formula_latency):
    """Takes the choosing away from the ladder, so that a test does not hang on how much fits in a budget."""
    monkeypatch.setattr("compress.pipeline.finishing.tune_algorithms", lambda *_: 0)
    monkeypatch.setattr("compress.passes.calibration._MOST_VIEWS", 48)

    def script(**passes):
        def finalists(self):
            return {role: self._shop.make(self._shop.original, steps) for role, steps in passes.items()}

        monkeypatch.setattr(Workshop, "start", lambda self, _: self.original)
        monkeypatch.setattr(Ladder, "finalists", finalists)

    return script


def test_a_search_reads_the_reported_pictures_only_after_it_has_chosen_and_resumes(leaves, tmp_path, monkeypatch):
    events, deciding = [], []

    def opinions(original, samples, *rest):
        deciding.extend(sample.path for sample in samples)
        return SecondOpinions(original, samples, *rest)

    def noting(name, function):
        return lambda *arguments: events.append(name) or function(*arguments)

    monkeypatch.setattr(execute, "finish", noting("finalist", execute.finish))
    monkeypatch.setattr(Workshop, "_make", noting("candidate", Workshop._make))
    monkeypatch.setattr(Job, "judge", noting("reported", Job.judge))
    monkeypatch.setattr(searching, "SecondOpinions", opinions)

    options = {"max_drop": 40, "budget": "40s", "threads": 1}
    report = compress.run(DETECTOR, leaves, tmp_path / "out", **options)
    assert events == sorted(events) and events[0] == "candidate" and events[-1] == "reported"
    assert deciding and {path.parent.name for path in deciding} == {"train"}
    assert report["accepted"] and report["delivered"] == "winner" and report["recipe"] is None
    [winner] = [each for each in report["candidates"] if each["role"] == "winner"]
    scores = compress.evaluate(tmp_path / "out", leaves, threads=1)
    assert winner["accuracy"] == pytest.approx({key: scores[key] for key in ("map50", "map50_95")})
    assert winner["params"] == compress.info(tmp_path / "out")["params"] < compress.info(DETECTOR)["params"]
    low, high = report["interval"]["map50_95"]
    assert low <= -report["points_lost"]["map50_95"] <= high
    assert all(min(each["predicted_ms"], each["latency_ms"]) > 0 for each in report["candidates"])
    assert all("Candidates" in (tmp_path / "out" / name).read_text() for name in ("report.md", "report.html"))

    again = compress.run(DETECTOR, leaves, tmp_path / "out", **options)
    assert again["candidates"][0]["latency_ms"] == report["candidates"][0]["latency_ms"]


def test_a_vetoed_winner_gives_way_to_the_fallback_and_both_are_reported(scripted, leaves, tmp_path):
    scripted(winner=[Prune(speedup=90, limit=1)], fallback=[Prune(speedup=1.2)])
    report = compress.run(DETECTOR, leaves, tmp_path / "out", max_drop=10, threads=1)
    winner, fallback = report["candidates"]
    assert winner["points_lost"]["map50_95"] > 10 > fallback["points_lost"]["map50_95"]
    assert report["accepted"] and report["delivered"] == "fallback" and "It is the fallback" in report["verdict"]
    assert compress.info(tmp_path / "out")["params"] == fallback["params"]
    assert compress.info(tmp_path / "out" / "rejected")["params"] == winner["params"]


def test_a_missed_speed_up_gives_the_lossless_export_and_lifts_no_other_bound(scripted, leaves, tmp_path):
    scripted(winner=[Prune(speedup=90, limit=1)])
    report = compress.run(DETECTOR, leaves, tmp_path / "out", speedup=500, threads=1)
    assert (report["accepted"], report["missed"], report["max_drop"]) == (False, ["speedup"], None)
    assert model_digest(compress.load(tmp_path / "out")) == model_digest(compress.load(DETECTOR))


def test_no_finalist_gives_the_lossless_export_and_says_so(scripted, leaves, tmp_path):
    scripted()
    report = compress.run(DETECTOR, leaves, tmp_path / "out", threads=1)
    assert not report["accepted"] and "holds the lossless export" in report["verdict"]
    assert model_digest(compress.load(tmp_path / "out")) == model_digest(compress.load(DETECTOR))


def test_a_smaller_input_is_reported_beside_the_original_at_that_size_and_int8_is_real(scripted, leaves, tmp_path):
    scripted(winner=[Resize(size=(64, 80)), Prune(speedup=6, limit=0.7)])
    options = {"max_drop": 100, "allow_resize": True, "precision": "int8", "threads": 1}
    report = compress.run(DETECTOR, leaves, tmp_path / "out", **options)
    resized, final = report["stages"][1], report["stages"][-1]
    assert resized["accuracy"]["map50"] == pytest.approx(
        compress.evaluate(DETECTOR, leaves, imgsz="64x80")["map50"], abs=0.01
    )
    assert report["input"] == compress.info(tmp_path / "out")["input"] == [64, 80] and "64x80" in report["verdict"]
    assert json.loads((tmp_path / "out" / "model.json").read_text())["precision"] == "int8"
    assert final["accuracy"]["map50"] == pytest.approx(compress.evaluate(tmp_path / "out", leaves)["map50"])


@pytest.mark.parametrize(("floor", "is_taken"), [(CURVES["Swish"][0], True), (1.0, False)])
def test_quicker_activations_reach_the_delivered_file_unless_they_cost_accuracy(
    floor, is_taken, formula_latency, leaves, tmp_path, monkeypatch
):
    def times(device, probes):
        return [100 if probe.site.kind == "Swish" else 1 for probe in probes]

    monkeypatch.setattr("compress.devices.latency.time_probes", times)
    monkeypatch.setitem(CURVES, "Swish", (floor, CURVES["Swish"][1]))
    monkeypatch.setattr(Ladder, "finalists", lambda self: {"winner": self._start})
    monkeypatch.setattr("compress.devices.measurement.Measurement.speedup_over", lambda *_: 1.5)
    report = compress.run(DETECTOR, leaves, tmp_path / "out", max_drop=3, threads=1)
    kinds = {layer.type for layer in read_param(tmp_path / "out" / "model.ncnn.param")}
    assert report["accepted"] and ("Swish" not in kinds) == is_taken == ("quicker" in report["stages"][-1]["note"])
    assert report["stages"][-1]["accuracy"]["map50_95"] == pytest.approx(
        compress.evaluate(tmp_path / "out", leaves, threads=1)["map50_95"]
    )


def test_recovery_is_shared_by_two_processes(torchrun, leaves, tmp_path):
    (tmp_path / "recipe.yaml").write_text("[stem, recover: {steps: 12, labels: 0.5}]")
    arguments = [DETECTOR, "--data", leaves, "--recipe", tmp_path / "recipe.yaml", "--max-drop", 50, "--json"]
    report = json.loads(torchrun("-m", "compress", "run", *arguments, "-o", tmp_path / "out").stdout)
    assert report["accepted"] and report["stages"][2]["note"] == "12 steps with labels"
