"""Data sets in the formats that users have."""

from pathlib import Path

from compress.data.class_folders import read_class_folders
from compress.data.coco import find_coco, read_coco
from compress.data.dataset import Dataset, Sample, Skipped
from compress.data.images import IMAGE_SUFFIXES, find_images
from compress.data.locate import Locator, split_of
from compress.data.voc import find_voc, read_voc
from compress.data.yolo import find_class_list, find_data_file, read_yolo, read_yolo_folder
from compress.errors import InputError


def open_dataset(path: Path) -> Dataset:
    """A YOLO data file, a COCO JSON file, or a folder in any layout that compress knows."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return _open_folder(path)
    if path.suffix.lower() == ".json":
        return read_coco(path, {"train": path})
    if path.suffix.lower() in {*IMAGE_SUFFIXES, ".xml", ".zip", ".tar", ".gz", ".tgz"}:
        raise InputError(f"{path}: is not a data set; give its YAML or COCO JSON file, or its unpacked folder")
    return read_yolo(path)


def open_pictures(folder: Path) -> Dataset:
    """Every picture below `folder`, without labels."""
    pictures, skipped = _pictures_below(folder)
    return Dataset.of(folder, (), {"train": [Sample(picture) for picture in pictures]}, skipped)


def _open_folder(root: Path) -> Dataset:
    entries = Locator().entries(root)
    # Unpacking an archive often wraps the data in one more folder.
    if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
        return _open_folder(entries[0])
    if data_file := find_data_file(root):
        return read_yolo(data_file)
    if json_files := find_coco(root):
        return read_coco(root, json_files)
    if xml_files := find_voc(root):
        return read_voc(root, xml_files)
    if class_list := find_class_list(root):
        return read_yolo_folder(root, class_list)
    return read_class_folders(root) or _open_unlabelled(root)


def _open_unlabelled(root: Path) -> Dataset:
    pictures, skipped = _pictures_below(root)
    splits: dict[str, list[Sample]] = {"train": [], "val": []}
    for picture in pictures:
        splits["val" if split_of(picture, root) == "val" else "train"].append(Sample(picture))
    for folder in (root / "labels", root / "train" / "labels"):
        if any(folder.rglob("*.txt")):
            skipped.add("folder of labels with no data.yaml or classes.txt to name their classes", folder)
    return Dataset.of(root, (), splits, skipped)


def _pictures_below(folder: Path) -> tuple[list[Path], Skipped]:
    if not folder.is_dir():
        raise InputError(f"{folder}: {'is not a folder' if folder.exists() else 'no such folder'}")
    skipped = Skipped()
    if pictures := find_images(folder, skipped):
        return pictures, skipped
    raise InputError(". ".join([f"{folder}: holds no pictures", *skipped.lines()]))
