import numpy as np
import torch
from torchvision.ops import box_iou

from compress.model.spec import AnchorHead
from compress.training.anchors import cluster_anchors, clustered_head, mean_iou, reaches_more, sweep

CENTRES = np.array([[6.0, 9], [40, 12], [14, 60], [200, 150]])
SIZES = np.repeat(CENTRES, 60, 0) * np.random.default_rng(0).lognormal(0, 0.08, (240, 2))


def test_clusters_are_found_whatever_their_scale():
    np.testing.assert_allclose(cluster_anchors(SIZES, 4, 0), CENTRES, rtol=0.04)


def test_mean_iou_is_that_of_boxes_with_one_corner_together():
    boxes, anchors = (torch.from_numpy(np.pad(sizes, ((0, 0), (2, 0)))) for sizes in (SIZES, CENTRES))
    np.testing.assert_allclose(mean_iou(SIZES, CENTRES), box_iou(boxes, anchors).amax(1).mean())


def test_the_sweep_levels_off_at_the_true_number():
    curve = sweep(SIZES, 0)
    assert list(curve) == list(range(2, 21))
    assert curve[4] - curve[3] > curve[20] - curve[4] > 0


def test_fewer_sizes_than_anchors_are_repeated():
    np.testing.assert_allclose(cluster_anchors(np.array([[5.0, 7]] * 2), 3, 0), [[5, 7]] * 3, rtol=1e-5)


def test_large_anchors_stay_on_the_coarse_map_and_change_only_when_it_helps():
    head = AnchorHead(strides=(32, 8), anchors=(((100, 100), (90, 90)), ((70, 70), (80, 80))))
    clustered = clustered_head(head, SIZES, 0)
    np.testing.assert_allclose(np.concatenate(clustered.anchors), CENTRES[[3, 2, 0, 1]], rtol=0.04)
    assert reaches_more(clustered, head, SIZES)
    assert not reaches_more(clustered_head(clustered, SIZES, 1), clustered, SIZES)
