"""A loss is right if maps that minimise it decode, with deployment's decoder, to the labels."""

import pytest
import torch
from torchvision.ops import box_iou

from compress.model.spec import AnchorHead, DistanceHead
from compress.tasks.boxes import find_candidates, suppress
from compress.training.anchor_loss import anchor_loss
from compress.training.distance_loss import distance_loss
from compress.training.overlap import ciou_loss, siou_loss

HEIGHT, WIDTH, CLASSES = 48, 80, 3
ANCHORS = AnchorHead(strides=(8, 16), anchors=(((8, 10), (20, 12)), ((40, 30),)))
NOTHING = (torch.empty(0, 4), torch.empty(0, dtype=torch.long))
TRUTHS = [
    (torch.tensor([[1.0, 2, 22, 13], [38, 9, 78, 46]]), torch.tensor([2, 0])),
    NOTHING,
    (torch.tensor([[61.0, 29, 67, 35]]), torch.tensor([1])),  # holds no cell's centre
]
CASES = {
    "anchors-ciou": (ANCHORS, anchor_loss, ciou_loss),
    "anchors-siou": (ANCHORS, anchor_loss, siou_loss),
    "bins": (DistanceHead(strides=(8, 16), bins=8), distance_loss, ciou_loss),
    "plain-distances": (DistanceHead(strides=(8, 16), bins=1), distance_loss, siou_loss),
}


def blank_maps(head, pictures):
    if isinstance(head, AnchorHead):
        levels = [(len(a) * (5 + CLASSES), s) for a, s in zip(head.anchors, head.strides, strict=True)]
    else:
        levels = [(channels, s) for s in head.strides for channels in (4 * head.bins, CLASSES)]
    return [torch.zeros(pictures, channels, HEIGHT // s, WIDTH // s, requires_grad=True) for channels, s in levels]


@pytest.mark.parametrize("case", CASES)
def test_minimising_the_loss_gives_the_labelled_boxes(case):
    head, loss, box_loss = CASES[case]
    maps, steps = blank_maps(head, len(TRUTHS)), 120
    optimiser = torch.optim.Adam(maps, betas=(0.8, 0.9))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.3 * (1 - step / steps)
        optimiser.zero_grad()
        loss(maps, TRUTHS, head, box_loss).backward()
        optimiser.step()
    for picture, (corners, class_ids) in enumerate(TRUTHS):
        found, scores, found_ids = find_candidates([each[picture].detach().numpy() for each in maps], head, 0.4)
        kept = suppress(found, scores, found_ids)
        best = kept[: len(corners)]
        assert sorted(found_ids[best]) == sorted(class_ids.tolist())
        assert len(kept) == len(corners) or picture == 2  # cells beside a tiny box can only overlap it
        for box, class_id in zip(found[best], found_ids[best], strict=True):
            assert box_iou(torch.tensor(box[None]), corners[class_ids == class_id]) > (0.4 if picture == 2 else 0.9)


@pytest.mark.parametrize("case", CASES)
def test_a_batch_without_boxes_only_lowers_confidence(case):
    head, loss, box_loss = CASES[case]
    maps = blank_maps(head, 2)
    loss(maps, [NOTHING] * 2, head, box_loss).backward()
    gradients = torch.cat([each.grad.flatten() for each in maps])
    assert gradients.min() >= 0 < gradients.max()
