import shutil
from types import SimpleNamespace

import pytest

import compress
from compress.errors import InputError
from compress.example import DETECTOR
from compress.exporting.folder import write_export
from compress.formats.manifest import read_manifest
from compress.formats.ncnn_param import read_param
from compress.model.graph import INPUT
from compress.pipeline import int8_export, precision
from compress.pipeline.judge import Judge
from compress.pipeline.precision import apply_precision
from tests.networks import Sketch


def in_int8(path):
    return {layer.name for layer in read_param(path) if layer.type.startswith("Conv") and layer.integer(8)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("model.*")}


class Clock:
    """A device on which INT8 takes `factor(layer)` times as long as float, and a whole INT8 file `overhead` more."""

    def __init__(self, factor, overhead=0):
        self.factor, self.overhead = factor, overhead

    def profile(self, model, seconds):
        names = in_int8(model.path)
        return [
            {"name": layer.name, "ms": self.factor(layer) if layer.name in names else 1}
            for layer in read_param(model.path)
            if layer.type.startswith("Conv")
        ]

    def measure(self, models, seconds):
        totals = [sum(row["ms"] for row in self.profile(model, 0)) for model in models]
        extras = [self.overhead * bool(in_int8(model.path)) for model in models]
        return [SimpleNamespace(latency_ms=total * (1 + extra)) for total, extra in zip(totals, extras, strict=True)]

    def environment(self):
        return {}


@pytest.fixture(scope="module")
def lossless(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lossless") / "out"
    compress.export(DETECTOR, folder)
    return folder


@pytest.fixture
def apply(lossless, leaves, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "profile_layers", Clock.profile)
    pictures = sorted((leaves.parent / "images" / "train").iterdir())[:2]

    def run(mode, device, acceptable=lambda model: True):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        folder = shutil.copytree(lossless, tmp_path / "out")
        return apply_precision(folder, mode, pictures, device, acceptable), folder

    return run


@pytest.mark.parametrize(
    ("mode", "device", "passes", "note"),
    [
        ("fp16", None, True, "FP16"),
        ("auto", Clock(lambda _: 1.2), True, "FP16: no layer measured faster in INT8"),
        ("auto", Clock(lambda _: 0.9, overhead=0.4), True, "x slower"),
        ("auto", Clock(lambda _: 0.9, overhead=0.08), True, "FP16: INT8 measured no faster"),
        ("int8", Clock(lambda _: 0.5), False, "FP16: INT8 loses too much accuracy"),
    ],
)
def test_int8_that_does_not_pay_leaves_the_folder_alone(apply, lossless, mode, device, passes, note):
    actual, folder = apply(mode, device, lambda model: passes)
    assert actual.startswith("FP16") and actual.endswith(note)
    assert contents(folder) == contents(lossless)


def test_auto_takes_only_the_faster_layers_and_int8_says_when_it_is_slower(apply):
    device = Clock(lambda layer: 0.5 if layer.integer(1) == 1 else 3)
    note, folder = apply("int8", device)
    everything = in_int8(folder / "model.ncnn.param")
    assert note.startswith(f"INT8 in {len(everything)} of") and note.endswith("x slower")
    note, folder = apply("auto", device)
    pointwise = {layer.name for layer in read_param(folder / "model.ncnn.param") if layer.params.get(1) == "1"}
    assert in_int8(folder / "model.ncnn.param") == everything & pointwise != everything
    assert note.endswith("layers") and read_manifest(folder / "model.json").precision == "int8"


@pytest.mark.parametrize("requantised_ms", [0.4, 0.6])
def test_layers_hand_on_int8_only_where_that_is_faster(tmp_path, leaves, requantised_ms):

    net = Sketch()
    write_export(net.model(net.layer(net.layer(net.layer(INPUT, 8, act="relu"), act="relu"))), tmp_path)
    device = Clock(lambda layer: requantised_ms if layer.integer(8) > 100 else 0.5)
    apply_precision(tmp_path, "int8", [min((leaves.parent / "images" / "train").iterdir())], device, lambda _: True)
    terms = [layer.integer(8) for layer in read_param(tmp_path / "model.ncnn.param") if layer.type == "Convolution"]
    assert terms == [102 if requantised_ms < 0.5 else 2, 2, 0]


def test_the_most_sensitive_layers_stay_in_float_after_few_questions(apply, monkeypatch):
    harm, asked = {}, []

    def by_position(floats, integers, names, *_):
        harm.update({name: index for index, name in enumerate(names)})
        return harm

    def acceptable(model):
        asked.append((max(map(harm.get, in_int8(model.path))) < len(harm) - 3, model.files[1].read_bytes()))
        return asked[-1][0]

    monkeypatch.setattr(precision, "sensitivities", by_position)
    _, folder = apply("int8", Clock(lambda _: 0.5), acceptable)
    assert in_int8(folder / "model.ncnn.param") == set(list(harm)[:-3])
    assert len(asked) <= 5
    assert (True, (folder / "model.ncnn.bin").read_bytes()) in asked


def test_an_int8_export_finds_the_objects_and_every_command_takes_it(cli, leaves, lossless, tmp_path):
    result = cli("export", DETECTOR, "-o", "out", "--precision", "int8", "--data", leaves, "--max-drop", 3, "--json")
    folder = tmp_path / "out"
    assert result["accepted"] and result["precision"] == "int8" and in_int8(folder / "model.ncnn.param")
    assert compress.evaluate(folder, leaves)["map50"] == pytest.approx(result["accuracy"]["map50"])
    assert result["accuracy"]["map50"] > 0.95

    before, after = compress.info(lossless), compress.info(folder)
    assert (after["params"], after["gflops"]) == (before["params"], before["gflops"])
    assert result["size_mb"] == after["size_mb"] < before["size_mb"]
    picture = min((leaves.parent / "images" / "val").iterdir())
    assert cli("predict", "out", picture, "--json")[0]["detections"]
    assert compress.bench(folder, seconds=0.05)["rows"][0]["params"] == before["params"]
    cli("check", "out", "--baseline", "baseline.json", "--update")
    assert (tmp_path / "baseline.json").is_file()


@pytest.mark.parametrize("vetoes", [1, 2])
def test_the_reported_pictures_only_veto(leaves, lossless, tmp_path, monkeypatch, vetoes):
    reported, calibrated = [], set()

    class Strict(Judge):
        def __init__(self, original, samples, *rest):
            self.reports = {sample.path.parent.name for sample in samples} == {"val"}
            assert self.reports or all(sample.path.parent.name == "train" for sample in samples)
            super().__init__(original, samples[:6], *rest)

        def score(self, model):
            scores = super().score(model)
            if self.reports and hasattr(model, "path") and (names := in_int8(model.path)):
                reported.append(names)
                return dict.fromkeys(scores, 0.0) if len(reported) <= vetoes else scores
            return scores

    def watched(folder, mode, pictures, _, acceptable):
        calibrated.update(path.parent.name for path in pictures)
        return apply_precision(folder, mode, pictures[:4], Clock(lambda _: 0.5), acceptable)

    monkeypatch.setattr(int8_export, "Judge", Strict)
    monkeypatch.setattr(int8_export, "apply_precision", watched)
    folder = tmp_path / "out"
    result = compress.export(DETECTOR, folder, precision="int8", data=leaves, max_drop=20)
    first, safer = reported
    assert safer < first and calibrated == {"train"}
    assert result["accepted"] == (vetoes == 1)
    if result["accepted"]:
        assert in_int8(folder / "model.ncnn.param") == safer and not (folder / "rejected").exists()
    else:
        assert contents(folder)["model.ncnn.bin"] == contents(lossless)["model.ncnn.bin"]
        assert in_int8(folder / "rejected" / "model.ncnn.param") == safer


def test_a_miss_exits_1_with_the_lossless_export(cli, leaves, lossless, tmp_path):
    pictures = leaves.parent / "images" / "val"
    arguments = ("--precision", "int8", "--data", pictures, "--max-drop", 0, "--raw-outputs")
    assert "holds the lossless export" in cli("export", DETECTOR, "-o", "out", *arguments, status=1).stderr
    assert contents(tmp_path / "out")["model.ncnn.bin"] == contents(lossless)["model.ncnn.bin"]
    assert read_manifest(tmp_path / "out" / "model.json").precision == "fp16"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": "int8"}, "needs --data"),
        ({"precision": "int4", "data": "."}, "expected one of"),
        ({"data": "."}, "add --precision"),
        ({"precision": "auto", "data": ".", "max_drop": float("nan")}, "zero or more"),
        ({"precision": "auto", "data": "missing.yaml"}, "missing.yaml"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        compress.export(DETECTOR, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_ultralytics_layout_decodes_in_float(leaves, tmp_path, monkeypatch):
    monkeypatch.setattr("compress.api.export.open_device", lambda *_: Clock(lambda _: 0.5))
    folder = tmp_path / "leaves_ncnn_model"
    result = compress.export(DETECTOR, folder, layout="ultralytics", precision="int8", data=leaves, max_drop=5)
    assert result["precision"] == "int8" and (folder / "metadata.yaml").is_file()
    heads = read_manifest(folder / "model.json").graphs[0].ncnn.outputs
    makers = {layer.name for layer in read_param(folder / "model.ncnn.param") if layer.outputs[0] in heads}
    assert len(makers) == len(heads) and makers.isdisjoint(in_int8(folder / "model.ncnn.param"))
