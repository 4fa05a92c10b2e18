from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import compress
from compress.data import open_dataset
from compress.data.dataset import Sample, Skipped
from compress.example import DETECTOR
from compress.exporting.folder import write_unchecked_ncnn
from compress.model.spec import AnchorHead, Spec
from compress.search.estimates import hold_apart
from compress.search.opinions import SecondOpinions
from compress.search.sizes import smaller_sizes
from compress.support.files import new_folder


@given(total=st.integers(2, 3000), count=st.integers(8, 200), known=st.booleans(), seed=st.integers(0, 9))
def test_deciding_pictures_are_few_and_not_learnt_from(total, count, known, seed):
    pictures = [Path(f"{number:04}.jpg") for number in range(total)]
    learn, estimates = hold_apart(pictures, pictures * known, count, list, seed)
    assert sorted([*learn, *estimates.held_apart]) == pictures
    assert 0 < len(estimates.held_apart) <= min(count, 0.15 * total) + 5
    assert (estimates.shared is not None) == known and set(estimates.shared or ()) <= set(learn)


def test_second_opinions_rank_damage_as_the_labels_do(leaves, tmp_path):
    original, dataset = compress.load(DETECTOR), open_dataset(leaves)

    def with_wider_boxes(change):
        head = original.graph["head"]
        bias = head.bias.copy()
        bias[2] += change
        changed = original.with_graph(original.graph.edited({"head": head.with_weights(bias=bias)}))
        return write_unchecked_ncnn(changed, new_folder(tmp_path / str(change)))

    files = [with_wider_boxes(change) for change in (0, 0.15, 0.4)]
    opinions = SecondOpinions(files[0], dataset.train[:20], Skipped(), seed=0)
    estimated = [opinions.points_lost(opinions.score(file))["map50_95"] for file in files]
    real = [100 * compress.evaluate(file, leaves)["map50_95"] for file in files]
    assert estimated[0] == 0 < estimated[1] < estimated[2]
    assert estimated[2] == pytest.approx(real[0] - real[2], rel=0.5)

    blind = SecondOpinions(files[0], [Sample(sample.path) for sample in dataset.train[:20]], Skipped(), seed=0)
    scores = blind.score(files[2])
    assert blind.label_credit == 0
    assert blind.points_lost(scores)["map50_95"] == pytest.approx(real[0] - real[2], rel=0.5)


def test_wide_pictures_get_a_rectangle_first_and_square_ones_none():
    spec = Spec(classes=("a",), input_size=(640, 640), size_multiple=32, head=AnchorHead(strides=(8,), anchors=((),)))
    assert smaller_sizes(spec, [(1080, 1920)] * 20)[:2] == [(352, 640), (288, 512)]
    assert smaller_sizes(spec, [(500, 500)] * 20) == [(512, 512), (448, 448), (384, 384), (320, 320)]
    assert smaller_sizes(spec, [(1080, 1920), (1920, 1080)] * 10)[0] == (512, 512)
