"""Classification data: a folder of pictures for each class, with or without split folders above them."""

import re
from dataclasses import replace
from pathlib import Path

from compress.data.dataset import Dataset, Sample, Skipped
from compress.data.images import find_images
from compress.data.layout import split_folders, split_named
from compress.data.locate import Locator

# Folders that sort pictures by date or camera roll, or that only hold them, name no class.
_NOT_A_CLASS = re.compile(
    r"images?|imgs?|labels|jpegimages|dcim|\d{3}[A-Z_][A-Z\d_]{4}|(19|20)\d\d([-_. ]?\d\d.*)?", re.I
)


def read_class_folders(root: Path) -> Dataset | None:
    """None when the layout names no classes."""
    entries = Locator().entries
    splits = split_folders(filter(Path.is_dir, entries(root)))
    # `train` beside `bus` and `car`, with no folders in it, is a class.
    if len(splits) < 2 and not any(e.is_dir() for each in splits.values() for top in each for e in entries(top)):
        splits = {"train": [root]}
    skipped = Skipped()
    named: dict[str, list[tuple[Path, str]]] = {split: [] for split in splits}
    for split, folders in splits.items():
        for folder in folders:
            for picture in find_images(folder, skipped):
                if picture.parent == folder:
                    skipped.add("picture outside every class folder", picture)
                else:
                    named[split].append((picture, picture.parts[len(folder.parts)]))
    classes = tuple(sorted({name for pictures in named.values() for _, name in pictures}))
    loose = skipped.counts().get("picture outside every class folder", 0)
    if len(classes) < 2 or all(_NOT_A_CLASS.fullmatch(name) or split_named(name) for name in classes):
        return None
    if len(splits) == 1 and loose > sum(map(len, named.values())):
        return None
    ids = {name: index for index, name in enumerate(classes)}
    samples = {split: [Sample(picture, ids[name]) for picture, name in named[split]] for split in named}
    return replace(Dataset.of(root, classes, samples, skipped), labels_implied=True)
