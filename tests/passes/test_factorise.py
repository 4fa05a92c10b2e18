from compress.passes.factorise import Factorise

from compress.exporting.verify import relative_error
from compress.model.graph import INPUT
from compress.passes.prune import Prune
from compress.training.hardware import to_input
from tests.networks import Sketch, outputs_of


def test_factorising_changes_nothing_and_makes_pruning_lose_less(context_for):
    net = Sketch()
    x = net.layer(net.layer(INPUT, 16, 3, 2, act="relu"), 128, 3, 2, act="relu")
    model = net.model(net.layer(net.layer(x, 128, 3, act="relu"), 4, act=None))
    context = context_for(model)
    images = to_input(context.views().batch(8), model.spec.preprocessing).cpu()

    def error(changed):
        return relative_error(outputs_of(changed.graph, images=images), outputs_of(model.graph, images=images))

    factorised = Factorise().apply(model, context).model
    again = Factorise().apply(factorised, context).model
    assert len(again.graph.nodes) == len(factorised.graph.nodes) > len(model.graph.nodes)
    assert error(again) < 1e-3
    prune = Prune(speedup=3)
    assert error(prune.apply(factorised, context).model) < 0.8 * error(prune.apply(model, context).model)
