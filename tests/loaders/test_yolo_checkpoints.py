"""Checkpoints as users save and change them, made from small classes that pickle under upstream's paths."""

import argparse
import sys
import types
from pathlib import PureWindowsPath

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from compress.errors import InputError
from compress.loaders.yolo import load_yolo
from compress.model.network import Network


def block(origin, sources=-1, **parts):
    module_name, _, name = origin.rpartition(".")
    module = type(name, (nn.Module,), {"__module__": module_name})()
    for key, value in {"f": sources, **parts}.items():
        setattr(module, key, value)
    return module


def conv(inputs=3, kernel=3, stride=8, origin="models.common.Conv", **more):
    filters = nn.Conv2d(inputs, 8, kernel, stride, kernel // 2, bias=False)
    return block(origin, **{"conv": filters, "bn": nn.BatchNorm2d(8), "act": nn.SiLU(), **more})


def detector(*layers, names=("cat", "dog"), **head_changes):
    sizes = {"nc": 2, "no": 7, "na": 1, "stride": torch.tensor([8.0]), "anchors": torch.tensor([[[2.0, 3.0]]])}
    head = block("models.yolo.Detect", [-1], m=nn.ModuleList([nn.Conv2d(8, 7, 1)]), **sizes | head_changes)
    return block("models.yolo.Model", model=nn.Sequential(*(layers or [conv()]), head), names=names).eval()


def save(contents, path):
    """The classes can be imported only while the file is being written."""
    roots = contents.values() if isinstance(contents, dict) else [contents]
    modules = [module for root in roots if isinstance(root, nn.Module) for module in root.modules()]
    with pytest.MonkeyPatch.context() as patch:
        made = {}
        for module in (module for module in modules if not type(module).__module__.startswith("torch.")):
            kind = type(module)
            for name in (kind.__module__.partition(".")[0], kind.__module__):
                patch.setitem(sys.modules, name, made.setdefault(name, types.ModuleType(name)))
            module.__class__ = vars(made[kind.__module__]).setdefault(kind.__name__, kind)
        torch.save(contents, path)
    return path


@pytest.fixture
def load(tmp_path):
    return lambda contents: load_yolo(save(contents, tmp_path / "best.pt"), None)


def test_needs_no_training_repository(tmp_path, cli):
    path = save({"model": detector()}, tmp_path / "best.pt")
    assert cli("info", path, "--json")["input"] == [640, 640]


@pytest.mark.parametrize("model", [None, detector(names=["stale", "stale too"])])
def test_takes_the_averaged_weights_where_there_are_some(load, model):
    assert load({"model": model, "ema": detector(), "optimizer": {"state": {}}}).spec.classes == ("cat", "dog")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: {"model": model, "ema": None},
        lambda model: {"model": nn.DataParallel(model)},
        lambda model: block("models.common.AutoShape", model=block("models.common.DetectMultiBackend", model=model)),
    ],
)
def test_finds_the_network_in_its_wrappers(load, wrap):
    assert load(wrap(detector())).spec.head.anchors == (((16.0, 24.0),),)


@pytest.mark.parametrize(
    ("extras", "size"),
    [
        ({"opt": {"imgsz": 320, "weights": PureWindowsPath(r"C:\runs\last.pt")}}, (320, 320)),
        ({"opt": argparse.Namespace(imgsz=np.int64(416))}, (416, 416)),
        ({"train_args": {"imgsz": [480, 640]}}, (480, 640)),
        ({"train_args": {"imgsz": 300}}, (304, 304)),
        ({"train_args": {"imgsz": None}, "opt": None}, (640, 640)),
    ],
)
def test_reads_the_training_size(load, capsys, extras, size):
    assert load({"model": detector(), **extras}).spec.input_size == size
    assert ("stores no input size" in capsys.readouterr().err) == (size == (640, 640))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({1: "b", 0: "a"}, ("a", "b")),
        ({"0": "稻瘟病", "1": 7}, ("稻瘟病", "7")),
        (list(np.array(["a", "long"])), ("a", "long")),
        (["0", "1"], ("0", "1")),
        (None, ("class0", "class1")),
        (["left", "from", "pretraining"], ("class0", "class1")),
    ],
)
def test_class_names(load, names, expected):
    assert load(detector(names=names)).spec.classes == expected


def hooked():
    layer = conv()
    layer.conv.register_forward_hook(torch.nn.functional.relu)
    return layer


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (conv(origin="models.common.CoordAtt"), r"model\.0 is a models\.common\.CoordAtt that compress does not know"),
        (conv(origin="my_blocks.Conv"), r"model\.0 is a my_blocks\.Conv from code that"),
        (conv(origin="ultralytics.nn.extra_modules.block.Conv"), "extra_modules.block.Conv from code that"),
        (conv(se=nn.Conv2d(8, 8, 1)), r"Conv with parts that compress does not know \(se\)"),
        (conv(gain=nn.Parameter(torch.ones(1))), r"parts that compress does not know \(gain\)"),
        (conv(act=nn.ELU()), r"model\.0\.act is a torch\.nn\.modules\.activation\.ELU"),
        (conv(act=None), "without its usual act"),
        (conv(conv=nn.Conv2d(3, 8, 3, 8, 1, padding_mode="reflect")), "reflect"),
        (conv(bn=nn.BatchNorm2d(8, track_running_stats=False)), "without stored statistics"),
        (conv(inputs=4), "takes 4 channels"),
        (conv(forward=torch.nn.functional.relu), "forward has been replaced"),
        (hooked(), "with hooks"),
    ],
)
def test_changed_blocks_are_refused_by_name(load, layer, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(detector(layer))
    assert "best.pt" in str(refusal.value)
    assert "ONNX" in str(refusal.value)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (detector(no=17), "predicts more than boxes"),
        (detector(proto=nn.Conv2d(8, 8, 1)), r"Detect with parts .*\(proto\)"),
        (detector(conv(), conv(8, sources=5)), "not laid out like a YOLO"),
        (detector().state_dict(), "--weights"),
        ({"model": detector().state_dict()}, "--weights"),
        (nn.Sequential(nn.Conv2d(3, 8, 1)), "Sequential, not a YOLO model"),
        ([1, 2], "holds no network"),
    ],
)
def test_other_contents_are_refused(load, contents, message):
    with pytest.raises(InputError, match=message):
        load(contents)


def test_a_deleted_ghost_shortcut_is_an_assumption_that_is_said(load, capsys):
    model = load(detector(conv(), block("models.common.GhostBottleneck", conv=conv(8, stride=1))))
    assert "add" in {node.op for node in model.graph.nodes}
    assert "no shortcut module" in capsys.readouterr().err


def test_a_tree_that_repeats_itself_without_end_is_refused(load):
    layer = nn.Identity()
    for _ in range(40):
        layer = nn.Sequential(layer, layer)
    model = detector()
    model.model[0].act = layer
    with pytest.raises(InputError, match="more than 50,000 modules"):
        load(model)


@given(kernel=st.sampled_from([1, 3, 5]), stride=st.integers(1, 2), groups=st.sampled_from([1, 2, 4]))
def test_focus_equals_slicing_then_convolving(tmp_path_factory, kernel, stride, groups):
    inner = conv(conv=nn.Conv2d(12, 8, kernel, stride, kernel // 2, groups=groups))
    model = detector(block("models.common.Focus", conv=inner))
    graph = load_yolo(save(model, tmp_path_factory.mktemp("focus") / "best.pt"), (16, 24)).graph
    images = torch.rand(1, 3, 16, 24)
    cells = torch.cat([images[..., row::2, column::2] for column in (0, 1) for row in (0, 1)], 1)
    expected = model.model[-1].m[0](inner.act(inner.bn(inner.conv(cells))))
    torch.testing.assert_close(Network(graph)(images)[0], expected)
