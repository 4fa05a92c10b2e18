import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compress.tasks.box_fusion import fuse_boxes
from compress.tasks.boxes import Detections


def boxes(*rows):
    """Each row: four corners, a score and a class."""
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), (100, 100))


def random_boxes(seed, count):
    random = np.random.default_rng(seed)
    starts = random.uniform(0, 20, (count, 2))
    scores = np.sort(random.uniform(0.01, 1, count))[::-1]
    return boxes(*np.c_[starts, starts + random.uniform(20, 40, (count, 2)), scores, random.integers(0, 3, count)])


def test_corners_and_scores_are_weighted_means():
    first = boxes((10, 10, 50, 50, 0.8, 0), (60, 60, 90, 90, 0.4, 0))
    second = boxes((14, 10, 54, 50, 0.6, 0), (10, 10, 50, 50, 0.9, 1))
    fused = fuse_boxes([first, second], [3, 1], iou=0.55, confidence=0.1)
    # The first box has votes of 0.75 x 0.8 and 0.25 x 0.6, which pull it a fifth of the way.
    assert fused.corners == pytest.approx(np.array([[10.8, 10, 50.8, 50], [60, 60, 90, 90], [10, 10, 50, 50]]))
    assert fused.scores == pytest.approx([0.75, 0.3, 0.225])
    assert fused.class_ids.tolist() == [0, 0, 1]
    assert len(fuse_boxes([first, second], [3, 1], iou=0.55, confidence=0.25).scores) == 2
    assert len(fuse_boxes([first, second], [3, 1], iou=0.9, confidence=0.1).scores) == 4


@given(st.integers(0, 10**6), st.integers(0, 30), st.lists(st.floats(0.5, 2), min_size=2, max_size=3))
def test_members_that_agree_give_their_own_boxes(seed, count, weights):
    own = random_boxes(seed, count)
    fused = fuse_boxes([own] * len(weights), weights, iou=0.99, confidence=0)
    assert fused.corners == pytest.approx(own.corners, abs=1e-3)
    assert fused.scores == pytest.approx(own.scores, abs=1e-6)


@given(st.integers(0, 10**6), st.integers(0, 30), st.integers(0, 30))
def test_no_vote_is_lost_and_the_order_of_members_does_not_matter(seed, few, many):
    first, second = random_boxes(seed, few), random_boxes(seed + 1, many)
    fused, swapped = fuse_boxes([first, second], [2, 1], 0.55, 0), fuse_boxes([second, first], [1, 2], 0.55, 0)
    assert fused.scores.sum() == pytest.approx((2 * first.scores.sum() + second.scores.sum()) / 3, abs=1e-4)
    assert fused.scores.max(initial=0) <= 1 and len(fused.scores) >= max(few, many)
    assert fused.corners == pytest.approx(swapped.corners)
