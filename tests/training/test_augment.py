import colorsys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from compress.data.dataset import Boxes, Sample, Skipped
from compress.data.images import read_image
from compress.model.spec import IMAGENET_PREPROCESSING, AnchorHead, LogitsHead, Spec
from compress.tasks.preprocess import normalise, prepare
from compress.training.augment import draw_view
from compress.training.balance import filled_up
from compress.training.batches import Batches
from compress.training.pictures import Pictures
from compress.training.recipe import Augmentation, read_recipe

HEAD = AnchorHead(strides=(8,), anchors=(((20, 20),),))
DETECTOR = Spec(classes=("red", "green"), input_size=(96, 128), size_multiple=8, head=HEAD)
CLASSIFIER = Spec(
    classes=("a", "b"), input_size=(64, 64), size_multiple=8, head=LogitsHead(), preprocessing=IMAGENET_PREPROCESSING
)
CORNERS = np.array([[40, 30, 110, 60], [130, 50, 160, 110]])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A red and a green ellipse on black."""
    path, picture = tmp_path_factory.mktemp("ellipses") / "picture.png", Image.new("RGB", (200, 130))
    for corners, colour in zip(CORNERS, ((200, 0, 0), (0, 200, 0)), strict=True):
        ImageDraw.Draw(picture).ellipse((corners - [0, 0, 1, 1]).tolist(), colour)
    picture.save(path)
    return Sample(path, Boxes.of(CORNERS / [200, 130, 200, 130], [0, 1]))


def view_of(sample, seed, spec=DETECTOR, **settings):
    pictures = Pictures([sample], spec, Skipped())
    return draw_view(pictures, 0, spec, Augmentation(**settings), np.random.default_rng(seed))


def painted(view, class_id):
    return view.pixels[..., class_id].astype(int) - view.pixels[..., 2] > 100


@given(st.integers(0, 10**6))
def test_boxes_stay_tight_under_scale_rotation_and_flips(sample, seed):
    view = view_of(sample, seed, scale=0.2, shift=0.05, rotation=180, flip_horizontal=0.5, flip_vertical=0.5)
    assert view.class_ids.tolist() == [0, 1]
    for corners, class_id in zip(view.corners, view.class_ids, strict=True):
        rows, columns = painted(view, class_id).nonzero()
        if corners.min() > 0 and corners[2] < 128 and corners[3] < 96:
            np.testing.assert_allclose(
                corners, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.5
            )


def test_a_mosaics_boxes_cover_its_objects(sample):
    covered = shown = boxes = 0
    for seed in range(20):
        view = view_of(sample, seed, mosaic=1, scale=0.5, flip_horizontal=0.5)
        left = [painted(view, class_id) for class_id in (0, 1)]
        shown += sum(mask.sum() for mask in left)
        for (x1, y1, x2, y2), class_id in zip(view.corners.round().astype(int), view.class_ids, strict=True):
            assert painted(view, class_id)[y1:y2, x1:x2].mean() > 0.3
            covered += left[class_id][y1:y2, x1:x2].sum()
            left[class_id][y1:y2, x1:x2] = False
            boxes += 1
    assert boxes > 20 * 3
    assert covered > 0.95 * shown


@pytest.mark.parametrize("spec", [DETECTOR, CLASSIFIER])
def test_without_augmentation_a_view_is_what_deployment_sees(sample, spec):
    view = view_of(sample, 0, spec)
    ours = normalise(view.pixels.transpose(2, 0, 1), spec.preprocessing)
    deployed, _ = prepare(read_image(sample.path), spec)
    assert np.abs(ours - deployed).mean() * spec.preprocessing.std[0] < 1.5


def test_a_cropping_classifier_never_sees_a_border(sample):
    for seed in range(10):
        view = view_of(Sample(sample.path, 1), seed, CLASSIFIER, scale=0.9, shift=0.5, mosaic=1)
        assert view.class_ids.tolist() == [1]
        assert view.pixels[..., 2].max() == 0


@pytest.mark.parametrize(("setting", "channel", "reach"), [("hue", 0, 0.1), ("saturation", 1, 0.1), ("value", 2, 0.06)])
def test_each_colour_setting_moves_its_own_channel_most(tmp_path, setting, channel, reach):
    Image.new("RGB", (128, 96), (90, 150, 110)).save(tmp_path / "green.png")
    sample = Sample(tmp_path / "green.png", Boxes.of([], []))
    colours = [view_of(sample, seed, **{setting: 0.2}).pixels[40, 60] / 255 for seed in range(20)]
    spread = np.ptp([colorsys.rgb_to_hsv(*colour) for colour in colours], axis=0)
    assert spread.argmax() == channel
    assert spread[channel] > reach


def test_crowds_are_not_learnt_as_objects(sample):
    crowded = Sample(sample.path, Boxes.of(sample.truth.corners, [0, 1], [True, False]))
    assert view_of(crowded, 0).class_ids.tolist() == [1]


def test_rare_classes_are_filled_up_evenly_and_within_a_limit():
    labels = [0] * 40 + [1] * 8 + [2]
    samples = [Sample(Path(), label) for label in labels]
    epoch = filled_up(samples, 1.0, 0)
    assert Counter(labels[index] for index in epoch) == {0: 40, 1: 40, 2: 10}
    assert {epoch.count(index) for index in range(40, 48)} == {5}
    assert filled_up(samples, 0.0, 0) == list(range(49))


def test_a_picture_with_two_rare_classes_fills_both():
    samples = [Sample(Path(), Boxes.of([[0, 0, 1, 1]] * len(ids), ids)) for ids in [[0, 0]] * 6 + [[1, 2], []]]
    assert Counter(filled_up(samples, 1.0, 0)) == {**dict.fromkeys(range(8), 1), 6: 6}


def test_batches_do_not_depend_on_the_cache_or_on_where_a_run_starts(sample, monkeypatch):
    def last_epoch(first):
        batches = Batches([sample] * 3, DETECTOR, read_recipe(epochs=2, batch=2), 0, Skipped())
        return np.array([[view.pixels for view in batch] for batch in batches.from_epoch(first)][-batches.in_epoch :])

    whole = last_epoch(0)
    monkeypatch.setattr("compress.training.batches.Pictures", partial(Pictures, most_bytes=0))
    np.testing.assert_array_equal(last_epoch(1), whole)
    assert len({view.tobytes() for batch in whole for view in batch}) == 4


def test_the_cache_keeps_to_its_bound(sample):
    pictures = Pictures([sample] * 4, DETECTOR, Skipped(), most_bytes=150_000)
    assert [pictures[index][0] is pictures[index][0] for index in range(4)] == [True, True, False, False]
