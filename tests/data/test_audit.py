import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import compress
from compress.data.duplicates import closest
from compress.errors import InputError


@pytest.fixture
def data(folder):
    for name in ("train/a", "train/b", "val/c", "val/d"):
        folder.picture(f"images/{name}.jpg", (400, 200))
    folder.text("labels/train/a.txt", "0 0.5 0.5 0.05 0.1\n0 0.5 0.5 0.1 0.2\n1 0.5 0.5 0.5 1")
    folder.text("labels/val/c.txt", "1 0.5 0.5 0.5 1")
    folder.text("images/val/broken.jpg", "not a picture")
    folder.text("data.yaml", 'train: images/train\nval: images/val\nnames: [leaf, "\\e[31mspot"]')
    return folder


def test_the_audit_counts_what_was_written(data, cli):
    before = {path: path.stat().st_mtime_ns for path in data.root.rglob("*")}
    audit = cli("data", data.root, "--json")
    train, val = audit["splits"]["train"], audit["splits"]["val"]
    assert (train["images"], train["images_by_class"], train["boxes_by_class"]) == (2, [1, 1], [2, 1])
    assert (val["images"], val["backgrounds"], val["boxes_by_class"]) == (2, 1, [0, 1])
    assert [audit["box_sizes"][size] for size in ("small", "medium", "large")] == [1, 1, 2]
    assert audit["box_sizes"]["side"]["min"] == pytest.approx(20)
    assert audit["skipped_files"] == {"unreadable picture": [str(data / "images/val/broken.jpg")]}
    assert audit["near_duplicates"] == []
    text = cli("data", data.root).stdout
    assert "broken.jpg" in text and "no example in val: leaf" in text and "\x1b" not in text
    assert before == {path: path.stat().st_mtime_ns for path in data.root.rglob("*")}


def test_copies_of_real_photos_are_found_and_other_leaves_are_not(rice_data, folder):
    originals = sorted((rice_data.parent / "images/train").iterdir())[::20]
    changes = [
        lambda image: image.resize((image.width // 2, image.height // 3)),
        lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda image: image.transpose(Image.Transpose.ROTATE_90),
        lambda image: ImageEnhance.Brightness(image).enhance(0.7),
        lambda image: image.convert("L"),
    ]
    for index, path in enumerate(originals):
        shutil.copy(path, folder / f"train/{index}.jpg")
        with Image.open(path) as image:
            changes[index % len(changes)](image).save(folder / f"val/{index}.jpg", quality=60)
    shutil.copy(originals[0], folder / "val/0.jpg")
    for path in sorted((rice_data.parent / "images/val").iterdir())[::4]:
        shutil.copy(path, folder / f"val/other-{path.name}")
    found = {pair["val"]: pair["train"] for pair in compress.audit(folder.root)["near_duplicates"]}
    assert found == {str(folder / f"val/{i}.jpg"): str(folder / f"train/{i}.jpg") for i in range(len(originals))}


def test_the_search_spans_its_blocks():
    prints = np.random.default_rng(0).normal(size=(1100, 12, 12)).astype(np.float32)
    prints /= np.linalg.norm(prints, axis=(1, 2), keepdims=True)
    indices, similarities = closest(prints[::-1], prints)
    assert indices.tolist() == list(range(1099, -1, -1)) and similarities.min() > 0.999


def test_class_folders_and_plain_pictures(folder):
    for name in ("cat/1", "cat/2", "dog/3"):
        folder.picture(f"{name}.png")
    audit = compress.audit(folder.root)
    assert (audit["task"], audit["splits"]) == ("classify", {"all": {"images": 3, "images_by_class": [2, 1]}})
    assert compress.audit(folder / "cat")["task"] is None
    with pytest.raises(InputError, match="none of its pictures can be read"):
        compress.audit(folder.text("bad/1.jpg", "").parent)
