from compress.model.difference import relative_error
from compress.model.graph import INPUT
from compress.model.network import infer_shapes
from compress.passes.calibration import calibrate
from compress.passes.low_rank import add_joints, fold_joints, order_joints
from compress.passes.prune import Prune
from compress.training.hardware import to_input
from tests.networks import Sketch, outputs_of


def wide_model():
    net = Sketch()
    x = net.layer(net.layer(INPUT, 16, 3, 2, act="relu"), 128, 3, 2, act="relu")
    return net.model(net.layer(net.layer(x, 128, 3, act="relu"), 4, act=None))


def test_joints_change_nothing_and_fold_back(context_for):
    model = wide_model()
    context = context_for(model)
    jointed, joints = add_joints(model.graph, infer_shapes(model.graph, (32, 32)), context.latency)
    ordered, _ = order_joints(jointed, calibrate(model.with_graph(jointed), context))
    folded = fold_joints(ordered, joints)
    assert len(ordered.nodes) > len(folded.nodes) == len(model.graph.nodes)
    assert all(relative_error(outputs_of(graph), outputs_of(model.graph)) < 1e-3 for graph in (ordered, folded))


def test_a_low_rank_loses_less_than_missing_channels(context_for):
    model = wide_model()
    context = context_for(model)
    images = to_input(context.views(model).batch(8), model.spec.preprocessing).cpu()

    def error(low_rank):
        pruned = Prune(speedup=3, low_rank=low_rank).apply(model, context).model
        return relative_error(outputs_of(pruned.graph, images=images), outputs_of(model.graph, images=images))

    assert error(True) < 0.8 * error(False)
