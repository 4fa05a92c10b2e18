import numpy as np
import pytest
import torch

import compress
from compress.errors import TargetMissed
from compress.example import DETECTOR
from compress.model.checking import check_model
from compress.model.counting import count_model
from compress.model.difference import relative_error
from compress.model.file import read_model, save_model
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.spec import AnchorHead, Spec
from compress.passes.activation import SwapActivation
from compress.passes.ghost import Ghost
from compress.passes.prune import Prune
from compress.passes.recover import Recover
from compress.passes.stem import ShrinkStem
from compress.training.hardware import to_input
from compress.training.losses import distillation_loss
from tests.networks import Sketch, outputs_of


@pytest.fixture(scope="module")
def detector():
    return compress.load(DETECTOR)


def map50(model, data):
    return compress.evaluate(model, data)["map50"]


def test_pruning_meets_its_target_in_multiples_of_eight_and_the_file_loads_again(
    detector, context_for, leaves, tmp_path
):
    pruned = Prune(speedup=1.6).apply(detector, context_for(detector)).model
    cost = context_for(detector).predicted_ms
    assert 1.6 <= cost(detector) / cost(pruned) < 2
    assert all(len(node.weight) % 8 == 0 for node in pruned.graph.nodes if node.op == "conv")
    save_model(pruned, tmp_path / "pruned.safetensors")
    assert map50(read_model(tmp_path / "pruned.safetensors"), leaves) > 0.9


def test_a_target_out_of_reach_is_an_error_unless_the_step_has_a_limit(detector, context_for):
    with pytest.raises(TargetMissed, match="cannot reach a speed-up of 90"):
        Prune(speedup=90).apply(detector, context_for(detector))
    half, all_of_it = (
        Prune(speedup=90, limit=limit, low_rank=False).apply(detector, context_for(detector)).model
        for limit in (0.5, 1)
    )
    assert {len(node.weight) for node in all_of_it.graph.nodes if node.op == "conv"} == {8}
    cost = context_for(detector).predicted_ms
    assert cost(half) == pytest.approx((cost(detector) + cost(all_of_it)) / 2, rel=0.1)


def test_a_network_with_nothing_to_prune_is_an_error_even_with_a_limit(context_for):
    net = Sketch()
    model = net.model(net.layer(net.op("channel_shuffle", net.layer(INPUT, 32), groups=2), 4))
    with pytest.raises(TargetMissed, match="frozen at channel_shuffle"):
        Prune(speedup=2, limit=0.5).apply(model, context_for(model))


def test_pruning_takes_copies_of_channels_before_anything_else(context_for):
    net = Sketch()
    x = net.layer(INPUT, 32, 3, name="copies")
    net.nodes["copies"] = net.nodes["copies"].with_weights(
        **{key: np.concatenate([value[:16]] * 2) for key, value in net.nodes["copies"].weights.items()}
    )
    model = net.model(net.layer(x, 8, 3, act=None))
    pruned = Prune(speedup=1.5).apply(model, context_for(model)).model
    assert len(pruned.graph["copies"].weight) == 16
    assert relative_error(outputs_of(pruned.graph), outputs_of(model.graph)) < 0.1


def test_ghost_then_pruning_with_a_one_class_head(context_for):
    net = Sketch()
    x = net.layer(net.layer(net.layer(INPUT, 16, 3, 2), 64, 3, 2), 64, 3, 2)
    x = net.op("add", x, net.layer(net.layer(x), kernel=3))
    graph = net.finish([net.layer(x, 6, act=None)])
    head = AnchorHead(strides=(8,), anchors=(((20, 20),),))
    model = Model.of(graph, Spec(classes=("spot",), input_size=(64, 64), size_multiple=8, head=head))
    ghost = Ghost(layout="paper").apply(model, context_for(model))
    assert ghost.note == "1 layers, 1 bottlenecks"
    pruned = Prune(speedup=1.2).apply(ghost.model, context_for(ghost.model)).model
    check_model(pruned)
    assert count_model(pruned).params < count_model(ghost.model).params < count_model(model).params


@pytest.mark.parametrize("faster", [True, False])
def test_ghost_is_taken_only_where_it_is_faster_and_keeps_what_was_learnt(
    faster, detector, context_for, leaves, monkeypatch
):
    monkeypatch.setattr("compress.passes.ghost.faster_as_ghost", lambda model, convs, context: convs * faster)
    outcome = Ghost(least_fit=0).apply(detector, context_for(detector))
    cheap = [node for node in outcome.model.graph.nodes if node.is_depthwise]
    assert bool(cheap) == faster
    assert outcome.note.startswith(f"{len(cheap)} of ")
    assert map50(outcome.model, leaves) > 0.9


def test_activation_and_stem_changes_keep_the_accuracy(detector, context_for, leaves):
    model = SwapActivation().apply(detector, context_for(detector)).model
    model = ShrinkStem().apply(model, context_for(detector)).model
    assert "silu" not in {node.op for node in model.graph.nodes}
    assert model.graph.consumers(INPUT)[0].weight.shape[2:] == (3, 3)
    assert map50(model, leaves) > map50(detector, leaves) - 0.03


def test_recovery_brings_a_pruned_model_closer_to_the_original(detector, context_for):
    context = context_for(detector)
    pruned = Prune(speedup=90, limit=0.97).apply(detector, context).model
    recovered = Recover(steps=80).apply(pruned, context).model
    images = to_input(context.views(detector).batch(16), detector.spec.preprocessing).cpu()
    original, before, after = (
        [torch.from_numpy(output) for output in outputs_of(model.graph, images=images)]
        for model in (detector, pruned, recovered)
    )
    head = detector.spec.head
    assert distillation_loss(after, original, head) < 0.7 * distillation_loss(before, original, head)
