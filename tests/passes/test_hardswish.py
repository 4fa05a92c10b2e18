from dataclasses import replace

import numpy as np
import pytest

from compress.model.graph import INPUT
from compress.passes.calibration import calibrate
from compress.passes.hardswish import swap_to_hardswish
from compress.passes.refit import refit
from compress.training.hardware import to_input
from tests.networks import Sketch, outputs_of


def joined(sketch, x):
    other = sketch.layer(x, 16, act="relu")
    pooled = sketch.op("max_pool", x, kernel=(3, 3), stride=(1, 1), padding=(1, 1), ceil_mode=False)
    return sketch.op("concat", other, x, pooled, x, axis=1)


WAYS = {
    "direct": lambda sketch, x: x,
    "joined": joined,
    "summed": lambda sketch, x: sketch.op("add", x, sketch.layer(x, 8, act=None)),
    "gated": lambda sketch, x: sketch.op("mul", x, sketch.op("sigmoid", x)),
}


def swapped(way, kernel, context_for):
    """A measure of a graph's error, then the plain swap and the fitted one, each with its refit."""
    sketch = Sketch()
    x = sketch.layer(sketch.layer(INPUT, 8, 3, act=None), 8)
    model = sketch.model(sketch.layer(WAYS[way](sketch, x), 8, kernel, act=None))
    context = context_for(model)
    calibration = calibrate(model, context)
    images = to_input(replace(context, seed=1).views(model).batch(8), model.spec.preprocessing).cpu()

    def error(graph):
        return float(np.square(outputs_of(graph, images=images)[0] - outputs_of(model.graph, images=images)[0]).mean())

    plain = model.graph.edited({x: replace(model.graph[x], op="hardswish")})
    fitted, targets = swap_to_hardswish(model.graph, [x], model, calibration)
    assert fitted[x].op == "hardswish"
    pairs = ((plain, {}), (fitted, targets))
    return [(error(graph), error(refit(graph, model, calibration, aims))) for graph, aims in pairs]


@pytest.mark.parametrize("way", WAYS)
def test_where_padding_allows_no_shift_the_fit_is_closer_even_before_a_refit(way, context_for):
    (plain, _), (fitted, _) = swapped(way, 3, context_for)
    assert fitted < plain


@pytest.mark.parametrize("way", ["direct", "joined"])
def test_a_refit_ends_closer_than_after_a_plain_swap(way, context_for):
    (_, plain), (_, fitted) = swapped(way, 1, context_for)
    assert fitted < 0.7 * plain
