import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from compress.model.graph import INPUT
from compress.model.network import infer_shapes
from compress.passes.coupling import find_coupling, take_channels
from compress.passes.split_slices import split_sliced_convs
from tests.networks import Sketch, outputs_of


def ghost(net, x, width):
    half = net.layer(x, width // 2)
    return net.op("concat", half, net.layer(half, kernel=5, groups=net.width[half]), axis=1)


def squeeze_excite(net, x):
    gate = net.layer(net.layer(net.op("global_avg_pool", x), 8), net.width[x], act="sigmoid")
    return net.op("mul", x, gate)


BLOCKS = {
    "plain": lambda net, x: net.layer(x, 16, 3),
    "residual": lambda net, x: net.op("add", x, net.layer(net.layer(x, 8), net.width[x], 3)),
    "repeated concat input": lambda net, x: net.op("concat", x, net.layer(x, 8), x, axis=1),
    "nested concat": lambda net, x: net.op("concat", net.op("concat", net.layer(x, 8), x, axis=1), x, axis=1),
    "depthwise": lambda net, x: net.layer(x, kernel=3, groups=net.width[x]),
    "grouped": lambda net, x: net.layer(x, 16, groups=2),
    "one-channel gate": lambda net, x: net.op("mul", net.layer(x, 1, act="sigmoid"), x),
    "one-channel waist": lambda net, x: net.layer(net.layer(x, 1), 16),
    "ghost": lambda net, x: ghost(net, x, 16),
    "ghost residual": lambda net, x: net.op("add", x, ghost(net, x, net.width[x])),
    "squeeze-excite": squeeze_excite,
    "shuffle": lambda net, x: net.op("channel_shuffle", x, groups=2),
    "softmax": lambda net, x: net.op("softmax", x, axis=1),
    "doubled": lambda net, x: net.op("add", x, x),
}


def couple(graph):
    return find_coupling(graph, infer_shapes(graph, (8, 8)))


@given(st.lists(st.sampled_from(sorted(BLOCKS)), min_size=1, max_size=5), st.integers(0, 1000))
def test_removing_any_free_units_equals_silencing_them(blocks, seed):
    net = Sketch(seed)
    x = net.layer(INPUT, 16, 3)
    for block in blocks:
        x = BLOCKS[block](net, x)
    graph = net.finish([net.layer(net.layer(x, 16), 6, act=None)])
    coupling = couple(graph)
    alive = coupling.frozen | (net.random.random(len(coupling.frozen)) < 0.6)
    for units in coupling.units.values():
        alive[units[:2]] = True
    kept = {side: np.flatnonzero(alive[units]) for side, units in coupling.units.items()}
    silenced = {
        name: graph[name].with_weights(weight=graph[name].weight * alive[units][:, None, None])
        for (name, side), units in coupling.units.items()
        if side == "in"
    }
    assert not alive.all()
    expected = outputs_of(graph.edited(silenced), 8)[0]
    np.testing.assert_allclose(outputs_of(take_channels(graph, kept), 8)[0], expected, atol=1e-4, rtol=1e-4)


def test_only_the_channels_that_reach_a_shuffle_are_frozen_and_it_is_listed():
    net = Sketch()
    x = net.layer(net.layer(INPUT, 16, name="free"), 16, name="shuffled")
    x = net.op("channel_shuffle", x, groups=2)
    coupling = couple(net.finish([net.layer(net.layer(x, 16, name="later"), 6, act=None, name="head")]))
    frozen = {
        name: coupling.frozen[coupling.units[name, "out"]].mean() for name in ("free", "shuffled", "later", "head")
    }
    assert frozen == {"free": 0, "shuffled": 1, "later": 0, "head": 1}
    assert coupling.barriers == ("channel_shuffle",)


def test_a_chunked_convolution_is_split_so_that_it_can_be_pruned():
    net = Sketch()
    both = net.layer(INPUT, 32)
    halves = [net.op("slice", both, axis=1, start=start, stop=start + 16) for start in (0, 16)]
    net.width |= dict.fromkeys(halves, 16)
    graph = net.finish([net.layer(net.op("concat", *halves, net.layer(halves[1]), axis=1), 6)])
    split = split_sliced_convs(graph)
    np.testing.assert_allclose(outputs_of(split)[0], outputs_of(graph)[0], atol=1e-5)
    assert (~couple(graph).frozen).sum() == 16
    assert (~couple(split).frozen).sum() == 48
