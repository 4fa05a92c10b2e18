import pytest
import torch

from compress.model.network import Network
from compress.training import two_stage
from compress.training.two_stage import labelled_loss
from tests.detectors import SIZE, tiny_rcnn, tiny_ssd

TRUTHS = [
    (torch.tensor([[10.0, 20, 50, 60], [70, 8, 120, 90]]), torch.tensor([0, 2])),
    (torch.tensor([[30.0, 30, 62, 50]]), torch.tensor([1])),
    (torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)),
]
IMAGES = torch.randn(3, 3, *SIZE, generator=torch.Generator().manual_seed(0))


def networks_for(model):
    return {part: Network(graph).train() for part, graph in model.graphs.items()}


@pytest.mark.parametrize("make", [tiny_rcnn, tiny_ssd])
def test_the_loss_is_torchvisions(make):
    detector, model = make()
    detector.transform.image_mean, detector.transform.image_std = [0.0] * 3, [1.0] * 3
    if make is tiny_rcnn:
        detector.transform.torch_choice = min  # it would draw a random number that we do not
        detector.rpn._pre_nms_top_n["training"], detector.rpn._post_nms_top_n["training"] = 1000, 300
        detector.roi_heads.fg_bg_sampler.batch_size_per_image = two_stage.REGIONS_SAMPLED
    torch.manual_seed(0)
    ours = labelled_loss(networks_for(model), IMAGES, TRUTHS, model.spec)
    torch.manual_seed(0)
    theirs = detector.train()(list(IMAGES), [{"boxes": boxes, "labels": ids + 1} for boxes, ids in TRUTHS])
    assert ours.item() == pytest.approx(sum(theirs.values()).item(), rel=1e-4)


@pytest.mark.parametrize("make", [tiny_rcnn, tiny_ssd])
def test_the_loss_falls_and_reaches_every_weight(make):
    _, model = make()
    networks = networks_for(model)
    parameters = [parameter for network in networks.values() for parameter in network.parameters()]
    optimiser, losses = torch.optim.Adam(parameters, 0.01), []
    torch.manual_seed(0)
    for _ in range(25):
        optimiser.zero_grad()
        loss = labelled_loss(networks, IMAGES, TRUTHS, model.spec)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 3
    assert all(parameter.grad is not None for parameter in parameters)


@pytest.mark.parametrize("make", [tiny_rcnn, tiny_ssd])
def test_a_batch_without_a_usable_box_has_a_finite_gradient(make):
    _, model = make()
    networks, flat = networks_for(model), (torch.tensor([[5.0, 5, 5, 40]]), torch.tensor([0]))
    labelled_loss(networks, IMAGES[:2], [flat, TRUTHS[2]], model.spec).backward()
    assert all(parameter.grad.isfinite().all() for parameter in networks["main"].parameters())
