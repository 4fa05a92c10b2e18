import pytest

import compress
from compress.data import open_pictures
from compress.example import DETECTOR
from compress.pipeline.judge import Judge


@pytest.mark.parametrize("timidity", [0, 4])
def test_the_original_agrees_wholly_with_itself_and_a_shifted_copy_does_not(leaves, timidity):
    def with_bias(model, channel, change):
        bias = model.graph["head"].bias.copy()
        bias[channel] += change
        return model.with_graph(model.graph.edited({"head": model.graph["head"].with_weights(bias=bias)}))

    original, dataset = with_bias(compress.load(DETECTOR), 4, -timidity), open_pictures(leaves.parent / "images")
    judge = Judge(original, dataset.train, (), dataset.skipped, threads=1)
    assert judge.original.scores == pytest.approx({"map50": 1, "map50_95": 1})
    assert judge.points_lost(judge.score(with_bias(original, 2, 0.5)))["map50_95"] > 10
