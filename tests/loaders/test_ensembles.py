"""Ensembles of the demo's detector and of tiny two-stage and SSD detectors, through the commands."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import compress
from compress.data.images import read_image
from compress.errors import InputError
from compress.example import DETECTOR
from compress.formats.ensemble import read_ensemble
from compress.loaders import load_model, open_model
from compress.loaders.options import LoadOptions
from compress.model.counting import count_model
from compress.model.file import read_model, save_model
from compress.model.subsetting import keep_classes
from compress.pipeline.members import run_members
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor
from compress.support.files import output_folder
from compress.tasks.box_fusion import fuse_boxes
from tests.detectors import tiny_rcnn, tiny_ssd

HEADER = "format: compress-ensemble\nversion: 1\n"


@pytest.fixture
def write(tmp_path):
    """Writes a YAML beside the demo's detector, saved as `a.safetensors`, and any other models given."""

    def write(text, **models):
        for name, model in {"a": read_model(DETECTOR), **models}.items():
            save_model(model, tmp_path / f"{name}.safetensors")
        (tmp_path / "both.yaml").write_text(text)
        return tmp_path / "both.yaml"

    return write


def predictor(source):
    model = open_model(source, LoadOptions())
    return Predictor(start_runtime(model, 1), model.spec)


def test_classes_are_matched_by_name_so_a_reordered_twin_changes_nothing(write, leaves):
    model = read_model(DETECTOR)
    twin = keep_classes(model, np.roll(range(len(model.spec.classes)), 1))
    path = write(f"{HEADER}members: [a.safetensors, b.safetensors]", b=twin)
    alone, together = compress.evaluate(DETECTOR, leaves), compress.evaluate(path, leaves)
    assert alone["map50"] > 0.5
    assert together["map50_95"] == pytest.approx(alone["map50_95"], abs=1e-3)


def test_members_of_every_kind_and_size_see_their_own_input(write, leaves, tmp_path):
    classes = read_model(DETECTOR).spec.classes
    members = "members:\n- {model: b.safetensors, weight: 2}\n- a.safetensors\n- .\\c.safetensors\niou: 0.4"
    path = write(HEADER + members, b=tiny_rcnn(classes)[1], c=tiny_ssd(classes)[1])
    file = min((leaves.parent / "images" / "val").iterdir())
    apart = [predictor(tmp_path / f"{name}.safetensors")(read_image(file), EVAL_CONFIDENCE) for name in "bac"]
    expected = fuse_boxes(apart, [2, 1, 1], 0.4, 0.2)
    [result] = compress.predict(path, file, conf=0.2)
    assert len(expected.scores) > 1
    assert np.array([box["box"] for box in result["detections"]]) == pytest.approx(expected.corners, abs=1e-2)


def test_exported_members_form_an_ensemble_again_and_are_timed_as_one(write, tmp_path, cli):
    path = write(f"{HEADER}members: [a.safetensors, {{model: {DETECTOR}, weight: 3}}]")
    sources = []

    def export(source, folder):
        sources.append(Path(source))
        return compress.export(source, folder)

    assert run_members(path, tmp_path / "out", export)["accepted"]
    assert sources == [tmp_path / "a.safetensors", DETECTOR]
    written = read_ensemble(tmp_path / "out" / "ensemble.yaml")
    assert [(member.model, member.weight) for member in written.members] == [("member1", 1), ("member2", 3)]
    [row] = cli("bench", "out", "--seconds", 0, "--threads", 1, "--json")["rows"]
    assert (row["runtime"], row["params"]) == ("ncnn", 2 * count_model(read_model(DETECTOR)).params)
    assert row["decode_ms"] > 0


def test_a_folder_is_an_ensemble_only_once_every_member_is_done(write, tmp_path):
    path, output = write(f"{HEADER}members: [a.safetensors, a.safetensors, a.safetensors]"), tmp_path / "out"

    def run_one(source, folder, failing=""):
        if folder.name == failing:
            raise InputError("no")
        with output_folder(folder):
            return {"accepted": folder.name != "member2"}

    assert not run_members(path, output, run_one)["accepted"]
    for failing, is_kept in (("member1", True), ("member2", False)):
        with pytest.raises(InputError, match="no"):
            run_members(path, output, lambda source, folder, failing=failing: run_one(source, folder, failing))
        assert (output / "ensemble.yaml").exists() == is_kept
    run_members(write(f"{HEADER}members: [a.safetensors, a.safetensors]"), output, run_one)
    assert not (output / "member3").exists()
    with pytest.raises(InputError, match="holds the input"):
        run_members(output / "ensemble.yaml", output, run_one)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("names: [a, b]", "is not a compress-ensemble file"),
        ("format: compress-ensemble\nversion: 2", "upgrade compress"),
        (HEADER + "members: [a.safetensors]", "members: List should have at least 2"),
        (HEADER + "members: [a.safetensors, gone.pt]", "gone.pt does not exist"),
        (HEADER + "members: [a.safetensors, 'torch.nn:Identity']", "torch.nn:Identity does not exist"),
        (HEADER + "members: [a.safetensors, both.yaml]", "list the models themselves"),
        (HEADER + "members: [a.safetensors, {model: a.safetensors, weight: 0}]", "weight: .* greater than 0"),
        (HEADER + "members: [a.safetensors, fewer.safetensors]", "has other classes than the first member"),
        (HEADER + "members: [a.safetensors, raw.safetensors]", "is not a detector"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(write, text, message):
    model = read_model(DETECTOR)
    path = write(text, fewer=keep_classes(model, [0]), raw=replace(model, spec=model.spec.undecoded()))
    with pytest.raises(InputError, match=f"both.yaml: .*{message}"):
        open_model(path, LoadOptions())


def test_what_takes_one_model_refuses_an_ensemble(write, tmp_path):
    path = write(f"{HEADER}members: [a.safetensors, a.safetensors]")
    with pytest.raises(InputError, match="is an ensemble"):
        load_model(path, LoadOptions())
    with pytest.raises(InputError, match="check takes a model of one network"):
        compress.check(path, tmp_path / "baseline.json", update=True)
