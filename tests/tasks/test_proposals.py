import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import roi_align

from compress.model.spec import ProposalHead
from compress.tasks.proposals import pool_regions


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 9), st.integers(0, 6))
def test_pooling_is_torchvisions_roi_align(seed, height, width, regions):
    random = np.random.default_rng(seed)
    head = ProposalHead(stride=16, anchors=((8, 8),), channels=4, proposals=6)
    features = random.normal(size=(4, height, width)).astype(np.float32)
    # Many boxes end on an edge, as clipped proposals do.
    ends = np.sort(random.uniform(-0.2, 1.2, (regions, 2, 2)).clip(0, 1), 1) * [16 * width, 16 * height]
    corners = ends.reshape(-1, 4).astype(np.float32)
    pooled = pool_regions(features, corners, head).transpose(3, 0, 1, 2)
    expected = roi_align(torch.tensor(features)[None], [torch.tensor(corners)], 7, 1 / 16, 2)
    np.testing.assert_allclose(pooled[:regions], expected, atol=1e-4)
    assert not pooled[regions:].any()
