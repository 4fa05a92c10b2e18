"""The C++ header against Python's preprocessing and decoding."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import Image

import compress
from compress.data import open_dataset
from compress.data.images import read_image
from compress.devices import open_device
from compress.devices.phone import configure, show_frame
from compress.devices.phone_process import reply_outputs
from compress.devices.runner.executable import compile_program
from compress.devices.runner.targets import TARGETS
from compress.formats.exported import ExportedModel
from compress.formats.manifest import DEFAULT_CONFIDENCE, MAX_DETECTIONS
from compress.model.spec import (
    AnchorHead,
    DefaultBoxHead,
    DistanceHead,
    EnsembleHead,
    Head,
    LogitsHead,
    Preprocessing,
    ProposalHead,
    RawHead,
    Spec,
)
from compress.tasks import task_for
from compress.tasks.preprocess import place, prepare

CLASSES = ("a", "b", "c")
ANCHORS = (((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45), (59, 119)))
# Each head, with the shapes of its outputs for a 96x160 input.
HEADS = [
    (AnchorHead(strides=(8, 16), anchors=ANCHORS), [(24, 12, 20), (24, 6, 10)]),
    (DistanceHead(strides=(8, 32), bins=16), [(64, 12, 20), (3, 12, 20), (64, 3, 5), (3, 3, 5)]),
    (DistanceHead(strides=(16,), bins=1), [(4, 6, 10), (3, 6, 10)]),
    (LogitsHead(), [(3, 1, 1)]),
]


def choices(field):
    return st.sampled_from(get_args(Preprocessing.model_fields[field].annotation))


def noise(height, width):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


def test_every_head_and_setting_is_tested_here():
    not_decoded = {RawHead, DefaultBoxHead, ProposalHead, EnsembleHead}
    assert {type(head) for head, _ in HEADS} | not_decoded == set(get_args(get_args(Head)[0]))
    known = {"resize", "interpolation", "crop_fraction", "pad_value", "color", "mean", "std"}
    assert Preprocessing.model_fields.keys() == known


@pytest.mark.parametrize("abi", ["x86_64", "arm64-v8a"])
def test_preprocessing_gives_pythons_pixels(plug_in, write_ncnn, abi):
    plug_in(abi)
    phone, path = open_device("adb", precision="fp32"), write_ncnn(["Input in 0 1 a", "Noop same 1 1 a b"])
    process, _ = phone.load(ExportedModel("ncnn", path, spec_of(RawHead()), "a", ("b",)))

    @given(
        preprocessing=st.builds(
            Preprocessing,
            resize=choices("resize"),
            interpolation=choices("interpolation"),
            color=choices("color"),
            crop_fraction=st.sampled_from([0.875, 0.95, 1.0, 1.15]),
            pad_value=st.integers(0, 255),
            mean=st.tuples(*[st.floats(0, 255)] * 3),
            std=st.tuples(*[st.floats(1, 255)] * 3),
        ),
        size=st.tuples(st.integers(4, 48), st.integers(4, 48)),
        picture=st.tuples(st.integers(1, 150), st.integers(1, 150)),
    )
    @example(Preprocessing(), (32, 32), (1, 150))
    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    def check(preprocessing, size, picture):
        spec = spec_of(RawHead()).model_copy(update={"input_size": size, "preprocessing": preprocessing})
        configure(process, ExportedModel("ncnn", path, spec, "a", ("b",)))
        [pixels] = reply_outputs(show_frame(process, noise(*picture)))
        np.testing.assert_allclose(pixels, prepare(noise(*picture), spec)[0], atol=1e-4)

    with process:
        check()


def spec_of(head):
    return Spec(classes=CLASSES, input_size=(96, 160), size_multiple=None, head=head)


@pytest.mark.parametrize("abi", ["x86_64", "arm64-v8a"])
def test_decoding_gives_pythons_results(plug_in, write_ncnn, abi):
    plug_in(abi)
    phone, picture, counts = open_device("adb", precision="fp32"), noise(75, 61), []
    for seed, (head, shapes) in enumerate(HEADS):
        generator = np.random.default_rng(seed)
        maps = [generator.normal(0.5, 2, shape).astype("<f4") for shape in shapes]
        names = tuple(f"map{index}" for index in range(len(maps)))
        lines = [
            f"MemoryData {name} 0 1 {name} 0={w} 1={h} 2={c}" for name, (c, h, w) in zip(names, shapes, strict=True)
        ]
        path = write_ncnn(["Input in 0 1 a", *lines], b"".join(values.tobytes() for values in maps))
        spec = spec_of(head)
        process, _ = phone.load(ExportedModel("ncnn", path, spec, "a", names))
        with process:
            reply = show_frame(process, picture)
        expected = task_for(spec).decode(maps, place((75, 61), spec), DEFAULT_CONFIDENCE)
        if spec.task == "classify":
            np.testing.assert_allclose(reply["probabilities"], expected, atol=1e-6)
        else:
            rows = np.column_stack([expected.corners, expected.scores, expected.class_ids])
            np.testing.assert_allclose(reply["detections"], rows, atol=1e-3)
            counts.append(len(rows))
    assert 10 < min(counts) < max(counts) == MAX_DETECTIONS


@pytest.fixture(scope="module")
def app(testbed, tmp_path_factory):
    program = tmp_path_factory.mktemp("app") / "app"
    compile_program(Path(__file__).with_name("app_example.cpp"), TARGETS["x86_64"], program)

    def run(folder, picture, order="rgb"):
        pixels = np.asarray(picture.convert("RGBA"))[..., ["rgba".index(letter) for letter in order]]
        command = [program, folder, str(picture.width), str(picture.height), order]
        return subprocess.run(command, input=pixels.tobytes(), capture_output=True, timeout=60)

    return run


def test_an_app_finds_the_boxes_that_predict_does(app, rice_export, rice_data, tmp_path):
    folder = shutil.copytree(rice_export, tmp_path / "out")
    manifest = json.loads((folder / "model.json").read_text())
    manifest["spec"]["classes"] = [f'稻 "{name}" \\ \x01' for name in manifest["spec"]["classes"]]
    (folder / "model.json").write_text(json.dumps(manifest, ensure_ascii=False, indent=1), encoding="utf-8")
    paths, boxes = [sample.path for sample in open_dataset(rice_data).val[::22]], 0
    for path, order, result in zip(
        paths, ["rgb", "bgr", "rgba", "bgra"] * 2, compress.predict(folder, paths), strict=True
    ):
        found = [line.split(" ", 5) for line in app(folder, read_image(path), order).stdout.decode().splitlines()]
        assert [row[5] for row in found] == [item["class_name"] for item in result["detections"]]
        expected = [[*item["box"], item["score"]] for item in result["detections"]]
        np.testing.assert_allclose([list(map(float, row[:5])) for row in found], expected, rtol=1e-3, atol=1e-2)
        boxes += len(found)
    assert boxes >= 4


def test_a_cut_or_newer_manifest_is_refused(app, rice_export, tmp_path):
    text = (rice_export / "model.json").read_text().strip()
    cut = [text[:end] for end in range(0, len(text), 41)]
    for damaged in [*cut, text.replace('"version": 1', '"version": 2'), text.replace('"anchors",', '"other",')]:
        (tmp_path / "model.json").write_text(damaged)
        result = app(tmp_path, noise(2, 2))
        assert result.returncode == 1 and result.stdout.startswith(b"model.json ")


def test_the_command_line_hands_out_the_header(cli):
    assert "namespace compress_vision" in cli("devices", "--header").stdout
