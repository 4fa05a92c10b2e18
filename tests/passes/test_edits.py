import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compress
from compress.data import open_dataset
from compress.data.dataset import Skipped
from compress.example import DETECTOR
from compress.model.checking import check_model
from compress.model.difference import relative_error
from compress.model.graph import INPUT
from compress.model.network import Network, infer_shapes
from compress.passes.base import Context
from compress.passes.calibration import calibrate
from compress.passes.edits import Restructure
from compress.passes.edits.levers import LEVERS
from compress.passes.edits.trial import make_together, try_edit
from compress.passes.scales import DropScale
from compress.training.hardware import to_input
from compress.training.views import PicturePool
from tests.networks import Sketch, outputs_of


def scaled(net, name, factor):
    node = net.nodes[name]
    net.nodes[name] = node.with_weights(weight=node.weight * factor, bias=node.bias * factor)


def with_idle_and_busy_blocks():
    net = Sketch()
    x = net.layer(INPUT, 8, 3, act="relu")
    for name in ("idle", "busy"):
        x = net.op("add", x, net.layer(net.layer(x, 8, 3, act="relu"), 8, 3, act=None, name=name))
    scaled(net, "idle", 1e-3)
    return net.model(net.layer(x, 8, act=None)), "block"


def with_idle_and_busy_branches():
    net = Sketch()
    x = net.layer(INPUT, 8, 3, act="relu")
    branches = [net.layer(net.layer(x, 8, 3, act="relu"), 8, 3, act=None, name=name) for name in ("idle", "busy")]
    joined = net.layer(net.op("concat", *branches, axis=1), 8, act=None, name="joined")
    weight = net.nodes["joined"].weight * np.repeat([1e-3, 1], 8)[:, None, None]
    net.nodes["joined"] = net.nodes["joined"].with_weights(weight=weight)
    return net.model(joined), "branch"


@pytest.mark.parametrize("make", [with_idle_and_busy_blocks, with_idle_and_busy_branches])
def test_what_the_outputs_do_not_need_goes_and_the_rest_stays(make, context_for):
    model, lever = make()
    context = context_for(model)
    edited = Restructure(speedup=1.3, levers=(lever,)).apply(model, context).model
    images = to_input(context.views(model).batch(4), model.spec.preprocessing).cpu()
    assert "idle" not in edited.graph and "busy" in edited.graph
    assert relative_error(outputs_of(edited.graph, images=images), outputs_of(model.graph, images=images)) < 0.02


@pytest.fixture(scope="module")
def trials(leaves):
    model = compress.load(DETECTOR)
    shapes, network = infer_shapes(model.graph, model.spec.input_size), Network(model.graph)
    edits = [edit for lever in LEVERS.values() for edit in lever(model.graph, shapes)]
    pictures = PicturePool([open_dataset(leaves).train[0].path], model.spec, Skipped())
    calibration = calibrate(model, Context(model, pictures, latency=None, seed=0, seconds=0))
    return model, calibration, [trial for edit in edits if (trial := try_edit(edit, network, shapes))]


@given(data=st.data())
def test_any_edits_that_touch_nothing_in_common_leave_a_sound_model(trials, data):
    model, calibration, offered = trials
    chosen, touched = [], set()
    for trial in data.draw(st.lists(st.sampled_from(offered), min_size=1, max_size=12, unique=True)):
        if touched.isdisjoint(trial.touched):
            chosen.append(trial)
            touched |= trial.touched
    edited = model.with_graph(make_together(chosen, model, calibration)[0])
    check_model(edited)
    assert [each.shape for each in outputs_of(edited.graph)] == [each.shape for each in outputs_of(model.graph)]


def test_a_dropped_scale_takes_its_layers_along_and_leaves_the_others_outputs(rice_checkpoint, context_for):
    model = compress.load(rice_checkpoint, imgsz=64)
    dropped = DropScale(stride=32).apply(model, context_for(model)).model
    assert (dropped.spec.head.strides, dropped.spec.head.anchors) == ((8, 16), model.spec.head.anchors[:2])
    assert compress.info(dropped)["params"] < 0.8 * compress.info(model)["params"]
    assert relative_error(outputs_of(dropped.graph), outputs_of(model.graph)[:2]) == 0
