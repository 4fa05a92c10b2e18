import numpy as np
import pytest
from PIL import Image

from compress.data import open_dataset
from compress.data.images import read_image
from compress.errors import InputError

BOX = (0.1, 0.2, 0.6, 0.7)


def coco(file_name="a.jpg", size=(80, 60), **changes):
    return {
        "images": [{"id": 7, "file_name": file_name, "width": size[0], "height": size[1]}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": 90, "bbox": [8, 12, 40, 30], "iscrowd": 0}],
        "categories": [{"id": 90, "name": "spot"}, {"id": 3, "name": "leaf"}],
    } | changes


def voc(name="spot", size=(80, 60), box=(8, 12, 48, 42), inside=""):
    corners = "".join(f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return (
        f"<annotation><filename>a.jpg</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name>{inside}<bndbox>{corners}</bndbox></object></annotation>"
    )


@pytest.mark.parametrize(
    ("file", "picture", "file_name"),
    [
        ("labels.json", "a.jpg", "a.jpg"),
        ("result.json", "images/a.JPG", "C:\\upload\\1\\a.jpg"),
        ("annotations/instances_val2017.json", "val2017/a.jpg", "a.jpg"),
        ("annotations/instances_default.json", "images/batch 1/a.jpg", "a.jpg"),
        ("valid/_annotations.coco.json", "valid/a.jpg", "a.jpg"),
    ],
)
def test_coco_pictures_are_found_from_the_file_or_its_folder(folder, boxes_of, file, picture, file_name):
    folder.picture(picture)
    for path in (folder.text(file, coco(file_name)), folder.root):
        dataset = open_dataset(path)
        assert (dataset.classes, boxes_of(dataset.train), dataset.val) == (("leaf", "spot"), {"a": [(1, *BOX)]}, ())


def test_coco_splits_with_the_same_file_names_and_other_category_ids(folder, boxes_of):
    parent = {"id": 0, "name": "plants", "supercategory": "none"}
    categories = [parent, {"id": 90, "name": "leaf", "supercategory": "plants"}, {"id": 91, "name": "spot"}]
    folder.text("annotations/instances_train.json", coco())
    folder.text("annotations/instances_val.json", coco(categories=categories))
    folder.text("annotations/captions_val.json", coco())
    train, val = folder.picture("images/train/a.jpg"), folder.picture("images/valid/a.jpg")
    dataset = open_dataset(folder.root)
    assert (dataset.classes, dataset.train[0].path, dataset.val[0].path) == (("leaf", "spot"), train, val)
    assert (boxes_of(dataset.train), boxes_of(dataset.val)) == ({"a": [(1, *BOX)]}, {"a": [(0, *BOX)]})


def test_coco_crowds_masks_and_strays(folder, boxes_of):
    folder.picture("a.jpg")
    annotations = [
        {"image_id": "7", "category_id": "3", "bbox": [8, 12, 40, 30], "iscrowd": 1, "segmentation": {"counts": "x"}},
        {"image_id": 7, "category_id": 90, "bbox": [], "segmentation": [[8, 12, 48, 20, 30, 42]]},
        {"image_id": 99, "category_id": 90, "bbox": [1, 1, 2, 2]},
    ]
    images = [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "gone.jpg"}]
    dataset = open_dataset(folder.text("a.json", coco(annotations=annotations, images=images)))
    assert boxes_of(dataset.train) == {"a": [(0, *BOX), (1, *BOX)]}
    assert dataset.train[0].truth.crowd.tolist() == [True, False]
    assert list(dataset.skipped.counts().values()) == [1, 1]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([{"image_id": 7, "score": 0.5}], "is not COCO data"),
        ('{"images": [', "is not valid JSON"),
        (coco(categories=[{"id": 1}]), "categories.0.name"),
        (coco(categories=[{"id": 1, "name": "leaf"}]), "category_id is not among"),
        (coco(images=coco()["images"] * 2), "same id"),
        (coco("gone.jpg"), "found none of its pictures, such as gone.jpg"),
        (coco("twin.jpg"), "twin.jpg could be"),
        (coco(size=(60, 80)), "width and height are the picture's height and width"),
    ],
)
def test_bad_coco_is_refused_with_its_cause(folder, document, cause):
    for name in ("a.jpg", "x/twin.jpg", "y/twin.jpg"):
        folder.picture(name)
    with pytest.raises(InputError, match=cause):
        open_dataset(folder.text("a.json", document))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("kind", ["coco", "voc"])
def test_boxes_drawn_on_the_stored_pixels_follow_the_exif_rotation(folder, exif, orientation, kind):
    stored = Image.new("RGB", (80, 60))
    stored.paste("white", (8, 12, 48, 42))
    stored.save(folder / "a.jpg", exif=exif(orientation), quality=95)
    folder.text(*(("a.json", coco()) if kind == "coco" else ("a.xml", voc())))
    (sample,) = open_dataset(folder.root).train
    white = read_image(sample.path).convert("L").point(lambda value: 255 * (value > 128))
    np.testing.assert_allclose(sample.truth.corners[0] * [60, 80, 60, 80], white.getbbox(), atol=1e-6)


def test_boxes_drawn_on_the_upright_picture_stay(folder, exif, boxes_of):
    folder.picture("a.jpg", (60, 80), exif=exif(6))
    assert boxes_of(open_dataset(folder.text("a.json", coco())).train) == {"a": [(1, *BOX)]}


@pytest.mark.parametrize(
    "xml",
    [
        voc(),
        "\ufeff<?xml version='1.0' encoding='utf-8'?>\r\n" + voc(name="\r\n spot "),
        voc(size=(0, 0)),
        voc(size=(160, 120), box=(16, 24, 96, 84)),
        voc(box=("48.0", "42,0", 8, 12)),
        voc(inside="<part><name>edge</name><bndbox><xmin>1</xmin></bndbox></part>"),
    ],
)
@pytest.mark.parametrize(("picture", "file"), [("a.jpg", "a.xml"), ("images/a.PNG", "annotations/renamed.XML")])
def test_voc_as_really_saved_reads_like_a_clean_file(folder, boxes_of, xml, picture, file):
    folder.picture(picture)
    folder.text(file, xml)
    dataset = open_dataset(folder.root)
    assert (dataset.classes, boxes_of(dataset.train), dataset.skipped.counts()) == (("spot",), {"a": [(0, *BOX)]}, {})


def test_voc_lists_give_the_splits_and_difficult_objects_are_not_scored(folder, boxes_of):
    for stem, name in (("a.1", "spot"), ("b", "leaf"), ("c", "leaf")):
        folder.picture(f"VOC2007/JPEGImages/{stem}.jpg")
        folder.picture(f"VOC2007/SegmentationClass/{stem}.png")
        folder.text(f"VOC2007/Annotations/{stem}.xml", voc(name, inside=f"<difficult>{int(stem == 'b')}</difficult>"))
    for split, lines in {"train": "a.1\r\n\r\n", "val": "b.jpg", "trainval": "a.1\nb", "leaf_val": "b 1"}.items():
        folder.text(f"VOC2007/ImageSets/Main/{split}.txt", lines)
    folder.text("readme.md", "")
    dataset = open_dataset(folder.root)
    assert (boxes_of(dataset.train), boxes_of(dataset.val)) == ({"a.1": [(1, *BOX)]}, {"b": [(0, *BOX)]})
    assert dataset.val[0].path.suffix == ".jpg" and dataset.val[0].truth.crowd.all()
    assert dataset.skipped.counts() == {}


def test_voc_folders_give_the_splits(folder, boxes_of):
    for split, name in (("train", "spot"), ("valid", "leaf"), ("test", "leaf")):
        folder.picture(f"images/{split}/a.jpg")
        folder.text(f"annotations/{split}/a.xml", voc(name))
    folder.picture("images/valid/empty.jpg")
    dataset = open_dataset(folder.root)
    assert (boxes_of(dataset.train), boxes_of(dataset.val)) == ({"a": [(1, *BOX)]}, {"a": [(0, *BOX)], "empty": []})


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("", "not readable XML"),
        (voc(name=""), "has no name"),
        (voc(box=(1, "", 3, 4)), "ymin is missing"),
        (f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{ENTITIES}]>' + voc("&e10;"), "not readable XML"),
    ],
    ids=["empty", "no name", "no corner", "entity bomb"],
)
def test_bad_voc_is_refused_with_its_cause(folder, xml, cause):
    folder.picture("a.jpg")
    folder.text("a.xml", xml)
    with pytest.raises(InputError, match=f"a.xml.*{cause}"):
        open_dataset(folder.root)
