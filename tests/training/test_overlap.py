import math

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torchvision.ops import box_iou, complete_box_iou_loss

from compress.training.overlap import BOX_LOSSES, ciou_loss, iou, siou_loss

places, sides = st.floats(-50, 50), st.floats(1, 80)
boxes = st.tuples(places, places, sides, sides)  # centre and size


def corners(x, y, width, height):
    return torch.tensor([[x - width / 2, y - height / 2, x + width / 2, y + height / 2]], dtype=torch.float64)


@given(boxes, boxes)
def test_ciou_and_its_gradient_are_torchvisions(box, target):
    found, wanted = corners(*box).requires_grad_(), corners(*target)
    ours, theirs = ciou_loss(found, wanted), complete_box_iou_loss(found, wanted)
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(loss, found) for loss in (ours, theirs)), atol=1e-5, rtol=0)


@given(boxes, boxes)
def test_siou_follows_equations_5_to_10_of_the_rice_paper(box, target):
    (x, y, w, h), (true_x, true_y, true_w, true_h) = box, target
    sigma = math.hypot(true_x - x, true_y - y)
    assume(sigma > 0.1)
    angle = 1 - 2 * math.sin(math.asin(abs(true_y - y) / sigma) - math.pi / 4) ** 2
    hull_w = max(x + w / 2, true_x + true_w / 2) - min(x - w / 2, true_x - true_w / 2)
    hull_h = max(y + h / 2, true_y + true_h / 2) - min(y - h / 2, true_y - true_h / 2)
    rhos = ((true_x - x) / hull_w) ** 2, ((true_y - y) / hull_h) ** 2
    distance = sum(1 - math.exp(-(2 - angle) * rho) for rho in rhos)
    shape = sum((1 - math.exp(-abs(ours - true) / max(ours, true))) ** 4 for ours, true in ((w, true_w), (h, true_h)))
    expected = 1 - float(box_iou(corners(*box), corners(*target))) + (distance + shape) / 2
    assert float(siou_loss(corners(*box), corners(*target))) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", BOX_LOSSES)
@pytest.mark.parametrize("box", [(0, 0, 4, 6), (0, 3, 4, 6), (3, 0, 4, 6), (0, 0, 0, 0), (1, 1, -3, 2)])
def test_gradients_stay_finite_for_aligned_empty_and_inverted_boxes(name, box):
    found = corners(*box).float().requires_grad_()
    BOX_LOSSES[name](found, corners(0, 0, 4, 6).float()).backward()
    assert found.grad.isfinite().all()


def test_iou_broadcasts_to_a_table():
    first, second = torch.cat([corners(0, 0, 4, 6), corners(9, 9, 2, 2)]), corners(1, 1, 4, 4).repeat(3, 1)
    torch.testing.assert_close(iou(first[:, None], second), box_iou(first, second))
