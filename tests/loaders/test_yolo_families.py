"""Every family against the upstream package that saved it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import compress
from compress.errors import InputError
from compress.exporting.decoding import with_decoding
from compress.loaders.yolo import load_yolo
from compress.model.network import Network
from tests import oracles

TRAINED = [
    "coco-yolov5n.pt",
    "coco-yolov5n-c3x.pt",
    "plate-yolov8n-dw.pt",
    "plate-yolov8n-ghost.pt",
    "ppe-yolov5n.pt",
    "rice-yolov5n.pt",
]
pytestmark = pytest.mark.skipif(not oracles.all_installed(), reason="needs the upstream packages; run .ci/oracles")


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return oracles.save_families([*oracles.FAMILIES, *oracles.REFUSED], tmp_path_factory.mktemp("families"))


@pytest.fixture(scope="module")
def trained(assets, tmp_path_factory):
    return oracles.run_checkpoints(sorted((assets / "checkpoints").glob("*.pt")), tmp_path_factory.mktemp("trained"))


@pytest.fixture
def reference(request, name):
    return request.getfixturevalue("trained" if name in TRAINED else "families")[name]


def load(reference):
    model = load_yolo(reference.checkpoint, reference.size)
    return replace(model, spec=model.spec.resized(reference.size, "test"))


def run(model, images):
    with torch.no_grad():
        return [output[0].numpy() for output in Network(model.graph)(torch.from_numpy(images.copy()))]


@pytest.mark.parametrize("name", [*oracles.FAMILIES, *TRAINED])
def test_outputs_and_boxes_equal_upstream(reference):
    """One process loads them all, though YOLOv5 and YOLOv7 pickle different classes under the same paths."""
    assert reference.load_error() < 1e-4

    model = load(reference)
    assert list(model.spec.classes) == reference.classes
    assert {model.graph[output].op for output in model.graph.outputs} == {"conv"}
    # The saved anchors differ from the YAML's, so the boxes show which were read.
    [table] = run(with_decoding(model), reference.images)
    np.testing.assert_allclose(table[:4], reference.decoded[:4], rtol=2e-4, atol=5e-3)
    np.testing.assert_allclose(table[4:], reference.decoded[4:], atol=1e-4)

    mirrored = run(model, reference.images[..., ::-1])
    assert min(np.abs(a - b).max() for a, b in zip(mirrored, reference.raw, strict=True)) > 0.05, "ignores its input"


def test_old_files_are_in_the_old_format_and_the_repository_layout(families):
    data = families["yolov5-3.0"].checkpoint.read_bytes()
    assert not data.startswith(b"PK")
    for name in ("yolov5-7.0", "yolov7"):
        assert b"cmodels.yolo\n" in families[name].checkpoint.read_bytes()


@pytest.mark.parametrize("name", ["yolov5-4.0", "yolov7-e6e"])
def test_space_to_depth_becomes_the_first_convolution(reference):
    _, first, norm, *rest = load(reference).graph.nodes
    assert (first.op, first.weight.shape[1:], first.attrs["stride"]) == ("conv", (3, 6, 6), (2, 2))
    assert (norm.op, norm.attrs["eps"]) == ("batch_norm", 1e-3)
    assert "slice" not in {node.op for node in rest}


def test_repconv_and_implicit_layers_are_folded(families):
    graph = load(families["yolov7"]).graph
    assert not {"add", "mul", "constant"} & {node.op for node in graph.nodes}
    for output in graph.outputs:
        activation = graph[graph[output].inputs[0]]
        assert graph[activation.inputs[0]].weight.shape[2:] == (3, 3)


def test_yolo26_keeps_its_linear_sppf_and_its_one_to_many_head(families):
    model = load(families["yolo26"])
    assert model.spec.head.bins == 1
    assert not any("one2one" in node.name for node in model.graph.nodes)
    assert {node.op for node in model.graph.consumers("model_9_cv1_bn")} == {"max_pool", "concat"}
    assert [node.op for node in load(families["yolo11-8.3"]).graph.consumers("model_9_cv1_bn")] == ["silu"]


@pytest.mark.parametrize("name", oracles.REFUSED)
def test_other_heads_and_blocks_are_refused_by_name(reference, name):
    with pytest.raises(InputError, match=rf"model\.\d+ is a \S*{name}\b.*ONNX"):
        load_yolo(reference.checkpoint, None)


# Focus and a batch norm after a concat; zero padding before a pool; attention; transposed convolutions.
@pytest.mark.parametrize("name", ["yolov5-1.0", "yolov3-tiny", "yolo26", "coco-yolov5n-c3x.pt"])
def test_exports(reference, tmp_path):
    result = compress.export(reference.checkpoint, tmp_path / "out", imgsz=reference.size)
    assert result["onnx_error"] < 1e-4
    assert result["ncnn_error"] < 0.02
