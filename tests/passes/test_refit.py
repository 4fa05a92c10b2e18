from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from compress.exporting.verify import relative_error
from compress.model.builder import conv_attrs
from compress.model.graph import INPUT, Node
from compress.passes.calibration import InputStatistics, as_rows, calibrate
from compress.passes.edits.levers import with_window
from compress.passes.refit import read_patches, refit
from compress.passes.regression import Ridge
from compress.passes.worth import Reader, commit_removals, plan_removals
from compress.training.hardware import place_network, to_input
from tests.networks import Sketch, outputs_of


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(kernel=pairs(1, 4), stride=pairs(1, 3), padding=pairs(0, 2), dilation=pairs(1, 2))
def test_patches_are_what_a_convolution_sees(kernel, stride, padding, dilation):
    torch.manual_seed(0)
    maps, weight = torch.randn(2, 3, 9, 11), torch.randn(4, 3, *kernel)
    layer = Node("c", "conv", (), conv_attrs(stride, padding, dilation)).with_weights(weight=weight.numpy())
    expected = as_rows(F.conv2d(maps, weight, None, stride, padding, dilation))
    patches = read_patches(maps, layer, torch.arange(len(expected)))
    torch.testing.assert_close(patches.flatten(1) @ weight.flatten(1).T, expected, atol=1e-4, rtol=1e-4)


def test_refit_finds_erased_weights_again(context_for):
    net = Sketch()
    x = net.layer(net.layer(INPUT, 8, 3), kernel=3, groups=8, name="depthwise")
    model = net.model(net.layer(x, 4, act=None, name="head"))
    erased = {
        name: model.graph[name].with_weights(weight=model.graph[name].weight * 0) for name in ("depthwise", "head")
    }
    damaged = model.graph.edited(erased)
    repaired = refit(damaged, model, calibrate(model, context_for(model)), {})
    expected = outputs_of(model.graph)
    assert relative_error(outputs_of(damaged), expected) > 0.5
    assert relative_error(outputs_of(repaired), expected) < 0.1


@given(st.integers(0, 1000))
def test_worth_is_the_weighted_variance_that_least_squares_leaves(seed):
    random = np.random.default_rng(seed)
    data = random.normal(size=(400, 10)) @ (np.eye(10) + 0.2 * random.normal(size=(10, 10)))
    energy, channels = random.uniform(0.5, 2, 10), np.arange(10)
    readings = [(Reader(InputStatistics(np.diag(energy), data.T @ data / 400)), channels)]
    alive = np.ones(10, bool)
    for _ in range(2):
        plan = plan_removals(readings, alive, 3)
        for member, worth in zip(plan.members, np.diff(plan.total_worth, prepend=0), strict=True):
            alive[member] = False
            left_over = np.linalg.lstsq(data[:, alive], data[:, member])[1][0] / 400
            np.testing.assert_allclose(worth, energy[member] * left_over, rtol=0.02, atol=0.02)
        commit_removals(readings, plan.members)


@given(groups=st.sampled_from([(), (1,), (3,)]), features=st.sampled_from([1, 7, 193, 450]), seed=st.integers(0, 99))
def test_ridge_agrees_with_least_squares_when_samples_are_many(groups, features, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(*groups, 12 * features + 50, features))
    y = x @ random.normal(size=(features, 2)) + random.normal(size=(*x.shape[:-1], 2))
    solved = Ridge(torch.tensor(x).float()).solve(torch.tensor(y).float())
    assert relative_error([solved.numpy()], [np.linalg.pinv(x) @ y]) < 0.02


def test_a_layer_makes_up_for_its_shortcut_even_where_another_layer_made_the_error(context_for):
    net = Sketch()
    source = net.layer(INPUT, 8, 3, act="relu")
    shortcut = net.add("scale", source, factor=1.0, offset=0.0)
    model = net.model(net.add("relu", net.add("add", shortcut, net.layer(source, 8, act=None))))
    damaged = model.graph.edited({shortcut: replace(model.graph[shortcut], attrs={"factor": 0.0, "offset": 0.0})})
    repaired = refit(damaged, model, calibrate(model, context_for(model)), {})
    assert relative_error(outputs_of(damaged), outputs_of(model.graph)) > 0.3
    assert relative_error(outputs_of(repaired), outputs_of(model.graph)) < 0.1


@pytest.mark.parametrize("act", ["relu", "silu", "hardswish"])
def test_counting_errors_after_the_activation_beats_counting_them_before(act, context_for, monkeypatch):
    net = Sketch()
    model = net.model(net.layer(net.layer(net.layer(INPUT, 16, 3, act=act), 16, 3, act=act, name="wide"), 4, act=None))
    steep = model.graph["wide"].with_weights(weight=10 * model.graph["wide"].weight)  # so that the curves bend
    model = model.with_graph(model.graph.edited({"wide": steep}))
    damaged = model.graph.edited({"wide": with_window(model.graph["wide"], 1, (1, 1))})
    calibration = calibrate(model, context_for(model))
    pictures = to_input(np.concatenate(calibration.batches), model.spec.preprocessing)
    activation = [model.graph.sole_consumer("wide").name]

    def error():
        graphs = refit(damaged, model, calibration, {}), model.graph
        return relative_error(*([place_network(g).trace(pictures, activation)[0].numpy(force=True)] for g in graphs))

    after = error()
    monkeypatch.setattr("compress.passes.refit._CORRECTIONS", 0)
    assert after < 0.995 * error()
