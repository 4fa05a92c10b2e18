"""ONNX files made elsewhere. onnxruntime, running the untouched file, is the oracle."""

import subprocess
import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import compress
from compress.data.synthetic import sample_frame
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.model.network import Network
from compress.passes.split_slices import split_sliced_convs
from compress.tasks.boxes import find_candidates
from compress.tasks.preprocess import prepare
from tests.networks import run_once


def run_file(path, pixels):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: pixels[None]})


def export(module, path, size, **metadata):
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(module, (torch.zeros(1, 3, size, size),), path, dynamo=False, opset_version=17)
    proto = onnx.load(path)
    helper.set_model_props(proto, {key: str(value) for key, value in metadata.items()})
    onnx.save(proto, path)
    return path


@pytest.fixture(scope="module")
def fastestdet(assets):
    return assets / "checkpoints" / "FastestDet.onnx"


def test_fastestdet_is_rebuilt_and_exported(fastestdet, tmp_path):
    model = compress.load(fastestdet, color="bgr", resize="stretch")
    ops = [node.op for node in model.graph.nodes]
    assert (ops.count("conv"), ops.count("channel_shuffle"), ops.count("reshape")) == (70, 13, 0)
    assert (model.spec.task, model.spec.size_multiple, model.spec.preprocessing.color) == ("raw", None, "bgr")
    pixels, _ = prepare(sample_frame(300, 200), model.spec)
    np.testing.assert_allclose(run_once(model, pixels)[0], run_file(fastestdet, pixels)[0][0], atol=1e-4)
    assert compress.export(model, tmp_path / "out")["ncnn_error"] < 2e-2
    again = compress.load(tmp_path / "out" / "model.onnx")
    assert (again.spec, [node.op for node in again.graph.nodes].count("channel_shuffle")) == (model.spec, 13)
    assert compress.info(fastestdet)["gflops"] == compress.info(model)["gflops"]
    with pytest.raises(compress.InputError, match="takes only 352x352"):
        compress.info(fastestdet, imgsz=176)


def test_an_unknown_head_is_described_without_torch(fastestdet, tmp_path):
    sample_frame().save(tmp_path / "a.png")
    script = (
        "import sys; from compress.cli import main\n"
        "for command in (['info'], ['predict', 'a.png']):\n"
        "    main([command[0], sys.argv[1], *command[1:]], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script, fastestdet], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "output 0: 85x22x22, from" in result.stdout
    assert "unknown head" in result.stderr and "assuming letterbox, rgb, mean 0, std 255" in result.stderr


class AnchorDecoder(torch.nn.Module):
    """Puts YOLOv5's published decoding after a raw head. Darknet's has exp in place of the square."""

    def __init__(self, model, darknet=False):
        super().__init__()
        self.network, self.head, self.darknet = Network(model.graph), model.spec.head, darknet

    def forward(self, images):
        tables = []
        for raw, stride, anchors in zip(self.network(images), self.head.strides, self.head.anchors, strict=True):
            height, width = raw.shape[2:]
            cells = raw.view(1, len(anchors), -1, height, width).permute(0, 1, 3, 4, 2)
            grid = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1)
            values = cells.sigmoid()
            growth = cells[..., 2:4].exp() if self.darknet else (2 * values[..., 2:4]) ** 2
            sides = growth * torch.tensor(anchors).view(1, -1, 1, 1, 2)
            centres = (2 * values[..., :2] - 0.5 + grid) * stride
            tables.append(torch.cat([centres, sides, values[..., 4:]], -1).flatten(1, 3))
        return torch.cat(tables, 1)


def test_a_yolov5_export_detects_what_its_checkpoint_does(assets, tmp_path):
    original = compress.load(assets / "checkpoints" / "coco-yolov5n.pt", imgsz=160)
    path = export(AnchorDecoder(original), tmp_path / "v5.onnx", 64, names=dict(enumerate(original.spec.classes)))
    picture = sorted((assets / "data" / "coco-val").rglob("*.jpg"))[0]
    (expected,) = compress.predict(original, picture, conf=0.05)
    assert expected["detections"]
    model = compress.load(path, imgsz=160)
    np.testing.assert_allclose(model.spec.head.anchors, original.spec.head.anchors, atol=1e-3)
    assert (model.spec.classes, model.spec.size_multiple) == (original.spec.classes, 32)
    for source in (path, model):
        (found,) = compress.predict(source, picture, conf=0.05, imgsz=160)
        for ours, theirs in zip(found["detections"], expected["detections"], strict=True):
            assert ours["class_name"] == theirs["class_name"]
            assert [*ours["box"], ours["score"]] == pytest.approx([*theirs["box"], theirs["score"]], abs=0.02)
    other = export(AnchorDecoder(original, darknet=True), tmp_path / "darknet.onnx", 64)
    assert compress.info(other)["task"] == "raw"


@pytest.mark.parametrize(("family", "classes", "bins"), [("yolo11n", 64, 16), ("yolo26n", 3, 1)])
def test_an_ultralytics_export_is_a_detector(family, classes, bins, tmp_path):
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    module = DetectionModel(f"{family}.yaml", nc=classes, verbose=False)
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.5)
    with torch.no_grad():
        module.train()(torch.rand(4, 3, 64, 64))
    module.eval()
    module.model[-1].export, module.model[-1].format = True, "onnx"
    path = export(module, tmp_path / "model.onnx", 128)
    model = compress.load(path)
    assert (model.spec.head.strides, model.spec.head.bins, len(model.spec.classes)) == ((8, 16, 32), bins, classes)
    assert not [
        node.name for node in split_sliced_convs(model.graph).nodes if node.op == "slice" and node.attrs["axis"] == 1
    ]
    pixels, _ = prepare(sample_frame(200, 300), model.spec)
    table = run_file(path, pixels)[0][0]
    best = table[:, 4].max() if table.shape[1] == 6 else table[4:].max()
    for source in (model, open_model(path, LoadOptions())):
        assert find_candidates(run_once(source, pixels), model.spec.head, 0)[1].max() == pytest.approx(best, rel=1e-3)


def tiny(path, shape=(1, 3, 9, 12), kind=TensorProto.FLOAT, op="Relu", **saving):
    weight = np.random.default_rng(0).normal(size=(4, 3, 4, 4)).astype(helper.tensor_dtype_to_np_dtype(kind))
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], "import os; 层", auto_pad="SAME_UPPER", strides=[2, 2]),
        helper.make_node(op, ["c"], ["y"], "second"),
    ]
    ends = [helper.make_tensor_value_info(name, kind, sides) for name, sides in (("x", shape), ("y", None))]
    graph = helper.make_graph(nodes, "tiny", ends[:1], ends[1:], [numpy_helper.from_array(weight, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), path, **saving)
    return path


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"shape": ("batch", 3, "height", "width")},
        {"kind": TensorProto.FLOAT16},
        {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0},
    ],
)
def test_files_as_exporters_save_them(how, tmp_path):
    path = tiny(tmp_path / "模型.ONNX", format="protobuf", **how)
    pixels = np.random.default_rng(1).random((3, 9, 12), np.float32)
    expected = run_file(tiny(tmp_path / "plain.onnx"), pixels)[0][0]
    opened = open_model(path, LoadOptions(imgsz="9x12"))
    for model in (opened, compress.load(path, imgsz="9x12")):
        np.testing.assert_allclose(run_once(model, pixels)[0], expected, atol=2e-2 if "kind" in how else 1e-5)
    assert len(opened.files) == 1 + ("location" in how)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"shape": (1, 224, 224, 3)}, "channels first"),
        ({"shape": (8, 3, 9, 12)}, "for one picture"),
        ({"shape": (1, 3, "height", "width")}, "give --imgsz"),
        ({"kind": TensorProto.UINT8}, "without quantisation"),
        ({"op": "Sin"}, r"uses Sin \(at second\).*replace that layer"),
        ({"op": "Invented"}, "onnxruntime cannot load it"),
    ],
)
def test_files_that_cannot_be_used(how, message, tmp_path):
    with pytest.raises(compress.InputError, match=message):
        compress.load(tiny(tmp_path / "model.onnx", **how))


def test_a_pose_model_is_refused_with_the_way_round(tmp_path):
    proto = onnx.load(path := tiny(tmp_path / "pose.onnx"))
    helper.set_model_props(proto, {"task": "pose"})
    onnx.save(proto, path)
    with pytest.raises(compress.InputError, match=r"has a pose head.*--raw-outputs"):
        compress.info(path)
    assert compress.info(path, raw_outputs=True)["task"] == "raw"


def test_damaged_files(tmp_path):
    path = tiny(tmp_path / "model.onnx", save_as_external_data=True, location="weights.data", size_threshold=0)
    (tmp_path / "weights.data").unlink()
    with pytest.raises(compress.InputError, match=r"weights\.data, are not beside it"):
        compress.info(path)
    for content in (b"", path.read_bytes()[:40]):
        path.write_bytes(content)
        with pytest.raises(compress.InputError, match="not an ONNX file"):
            compress.info(path)
