import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import compress
from compress.errors import InputError
from compress.formats.ncnn_param import read_param, unread_blobs

# Ultralytics patches torch, Pillow and OpenCV as it is imported, so it runs apart.
_PREDICT = """
import json, sys
from ultralytics import YOLO
found = []
for model, picture, confidence in json.loads(sys.argv[1]):
    [result] = YOLO(model)(picture, conf=confidence, iou=0.6, verbose=False)
    found.append([[*row[:5], result.names[row[5]]] for row in result.boxes.data.tolist()])
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def exports(assets, tmp_path_factory):
    """A model of each kind of head, and a picture and a threshold at which it finds something."""
    root = tmp_path_factory.mktemp("layout")
    picture = sorted((assets / "data" / "coco-val").rglob("*.jpg"))[0]
    cases = {"coco-yolov5n": ("256x320", 0.25), "plate-yolov8n-dw": (320, 0.001)}
    for name, (size, _) in cases.items():
        checkpoint = assets / "checkpoints" / f"{name}.pt"
        compress.export(checkpoint, root / f"{name}_ncnn_model", layout="ultralytics", imgsz=size)
    return [
        (assets / "checkpoints" / f"{name}.pt", size, root / f"{name}_ncnn_model", picture, confidence)
        for name, (size, confidence) in cases.items()
    ]


def detections(model, picture, confidence, **options):
    [result] = compress.predict(model, [picture], conf=confidence, **options)
    return [[*found["box"], found["score"], found["class_name"]] for found in result["detections"]]


def assert_same(actual, expected):
    assert len(actual) == len(expected) > 0
    for row in expected:
        twin = min(actual, key=lambda other: np.abs(np.subtract(other[:4], row[:4])).max())
        assert twin[:4] == pytest.approx(row[:4], abs=2)
        assert twin[4:] == [pytest.approx(row[4], rel=0.05), row[5]]


@pytest.mark.skipif(not find_spec("ultralytics"), reason="needs Ultralytics; run .ci/oracles")
def test_ultralytics_finds_what_the_checkpoint_finds(exports, tmp_path):
    jobs, expected = [], []
    for checkpoint, size, folder, picture, confidence in exports:
        jobs += [(str(model), str(picture), confidence) for model in (folder, folder / "model.onnx")]
        expected += 2 * [detections(checkpoint, picture, confidence, imgsz=size)]
    env = {**os.environ, "YOLO_CONFIG_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", _PREDICT, json.dumps(jobs)], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for theirs, ours in zip(json.loads(result.stdout.splitlines()[-1]), expected, strict=True):
        assert_same(theirs, ours)


def test_compress_still_runs_the_folder(exports):
    for checkpoint, size, folder, picture, confidence in exports:
        assert unread_blobs(read_param(folder / "model.ncnn.param")) == ("out0",)
        expected = detections(checkpoint, picture, confidence, imgsz=size)
        for model in (folder, folder / "model.safetensors"):
            assert_same(detections(model, picture, confidence), expected)


def test_the_command_says_how_to_name_the_folder_and_a_raw_export_removes_the_metadata(exports, cli, tmp_path):
    source = shutil.copy(exports[1][2] / "model.safetensors", tmp_path)
    assert "_ncnn_model" in cli("export", source, "--imgsz", 64, "--layout", "ultralytics", "-o", "out").stderr
    assert (tmp_path / "out" / "metadata.yaml").is_file()
    compress.export(source, tmp_path / "out", imgsz=64)
    assert not (tmp_path / "out" / "metadata.yaml").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "ultralytics", "color": "bgr"}, "Ultralytics always gives"),
        ({"layout": "yolo"}, "expected raw or ultralytics"),
    ],
)
def test_what_ultralytics_would_run_wrongly_is_refused(rice_checkpoint, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        compress.export(rice_checkpoint, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_model_that_is_no_detector_is_refused(assets, tmp_path):
    with pytest.raises(InputError, match="is for detectors"):
        compress.export(assets / "checkpoints" / "FastestDet.onnx", tmp_path / "out", layout="ultralytics")
