import numpy as np
import pytest
import torch

from compress.model.branches import merge_branches
from compress.model.builder import GraphBuilder
from compress.model.graph import INPUT
from compress.model.network import Network

WIDE, POINT = ((3, 3), {"padding": 1}), ((1, 1), {})


@pytest.mark.parametrize(
    ("first", "second", "also_read", "convs"),
    [
        (WIDE, POINT, False, 1),
        (POINT, ((1, 5), {"padding": (0, 2)}), False, 1),
        (((3, 3), {"padding": 1, "stride": 2}), ((1, 1), {"stride": 2}), False, 1),
        (WIDE, POINT, True, 2),
        (((3, 1), {"padding": (1, 0)}), ((1, 3), {"padding": (0, 1)}), False, 2),
        (((3, 3), {"padding": 2, "dilation": 2}), WIDE, False, 2),
        (((3, 3), {"padding": 1, "groups": 3}), POINT, False, 2),
        (((4, 4), {"padding": 1, "stride": 2}), ((1, 1), {"stride": 2}), False, 2),
    ],
)
def test_only_branches_that_line_up_are_merged(first, second, also_read, convs):
    builder, random = GraphBuilder(), np.random.default_rng(0)
    branches = [
        builder.conv(INPUT, random.normal(size=(6, 3 // o.get("groups", 1), *k)), random.normal(size=6), name="c", **o)
        for k, o in (first, second)
    ]
    graph = builder.finish([builder.add("add", *branches), *branches[: int(also_read)]])
    merged = merge_branches(graph)
    assert sum(node.op == "conv" for node in merged.nodes) == convs
    images = torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(Network(merged)(images), Network(graph)(images), atol=1e-5, rtol=1e-5)
