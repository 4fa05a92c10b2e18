import numpy as np
import pytest

from compress.data import open_dataset, open_pictures
from compress.errors import InputError


def labels(dataset, samples):
    return [dataset.classes[sample.truth] for sample in samples]


def make(folder, names):
    for name in names.split():
        folder.picture(f"{name}.jpg")
    return open_dataset(folder.root)


@pytest.mark.parametrize("val", ["val", "Valid", "validation", "test"])
def test_class_folders_share_ids_between_splits(folder, val):
    dataset = make(folder, f"train/cat/1 train/dog/deep/2 train/.cache/3 {val}/dog/4")
    assert (labels(dataset, dataset.train), labels(dataset, dataset.val)) == (["cat", "dog"], ["dog"])


def test_a_class_may_be_called_train(folder):
    dataset = make(folder, "bus/1 train/2 stray")
    assert (labels(dataset, dataset.train), dataset.val, dataset.labels_implied) == (["bus", "train"], (), True)
    assert dataset.skipped.counts() == {"picture outside every class folder": 1}
    assert not dataset.without_labels().labelled


@pytest.mark.parametrize(
    "names",
    ["1 2", "photos/1 photos/2", "2024-05-01/1 2024-05-02/2", "100APPLE/1 101APPLE/2", "1 2 3 old/4 new/5"],
)
def test_folders_that_name_no_classes_are_pictures(folder, names):
    dataset = make(folder, names)
    assert (dataset.labelled, len(dataset.train), dataset.val) == (False, len(names.split()), ())


def test_unlabelled_pictures_keep_their_split(folder):
    dataset = make(folder, "train/images/1 train/images/2 val/images/3")
    assert (dataset.labelled, len(dataset.train), len(dataset.val)) == (False, 2, 1)
    assert len(open_pictures(folder.root).train) == 3


def test_linked_folders_are_followed_once(folder, tmp_path):
    folder.picture("elsewhere/1.jpg")
    (folder / "set/linked").symlink_to(folder / "elsewhere")
    (folder / "elsewhere/loop").symlink_to(folder / "set")
    assert len(open_pictures(folder / "set").train) == 1


def test_what_is_no_data_set_is_refused(folder):
    folder.text("phone/IMG_1.HEIC", "")
    for path, cause in [
        (folder / "gone", "no such file"),
        (folder / "phone", "holds no pictures.*heic picture; convert it"),
        (folder.picture("a.jpg"), "is not a data set"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_dataset(path)


@pytest.mark.parametrize(
    ("name", "classes", "train", "val"),
    [
        ("rice-disease", 3, 675, 175),
        ("rice-pest", 7, 424, 53),
        ("coco-val", 80, 328, 0),
        ("coco-val/annotations/instances_json_part.json", 80, 206, 0),
        ("coco-unlabelled", 0, 337, 0),
        ("bccd", 3, 205, 87),
        ("imagenette", 10, 800, 400),
    ],
)
def test_real_data_opens_as_it_lies(assets, name, classes, train, val):
    dataset = open_dataset(assets / "data" / name)
    assert (len(dataset.classes), len(dataset.train), len(dataset.val)) == (classes, train, val)


def test_real_coco_json_and_yolo_text_hold_the_same_boxes(assets):
    from_json = open_dataset(assets / "data/coco-val/annotations/instances_json_part.json")
    from_text = open_dataset(assets / "data/coco-val")
    assert from_json.classes == from_text.classes
    by_path = {sample.path: sample.truth for sample in from_text.train}
    for sample in from_json.train:
        ours, theirs = sample.truth, by_path[sample.path]
        assert sorted(ours.class_ids[~ours.crowd]) == sorted(theirs.class_ids)
        np.testing.assert_allclose(np.sort(ours.corners[~ours.crowd], 0), np.sort(theirs.corners, 0), atol=0.005)
