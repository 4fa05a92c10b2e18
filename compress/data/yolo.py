"""YOLO data: a YAML that names the splits and classes, and a text file of boxes for each picture."""

from pathlib import Path

from compress.data.dataset import Boxes, Dataset, Sample
from compress.data.images import find_images
from compress.errors import InputError
from compress.support.documents import read_yaml
from compress.support.files import read_text


def read_yolo(path: Path) -> Dataset:
    document = read_yaml(path)
    if not isinstance(document, dict) or "names" not in document:
        raise InputError(f"{path}: is not a YOLO data file: it has no names")
    names = document["names"]
    classes = tuple(str(names[index]) for index in range(len(names)))
    splits = [
        tuple(Sample(image, _read_boxes(image)) for image in find_images(path.parent / document[key]))
        for key in ("train", "val")
        if document.get(key)
    ]
    return Dataset(path, classes, splits[0], splits[1] if len(splits) > 1 else ())


def _read_boxes(image: Path) -> Boxes:
    label = Path("/labels/".join(image.as_posix().rsplit("/images/", 1))).with_suffix(".txt")
    rows = [list(map(float, line.split())) for line in read_text(label).splitlines()] if label.exists() else []
    corners = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for _, x, y, w, h in rows]
    return Boxes.of(corners, [row[0] for row in rows])
