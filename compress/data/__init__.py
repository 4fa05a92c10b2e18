"""Data sets in the formats that users have."""

from pathlib import Path

from compress.data.class_folders import read_class_folders
from compress.data.dataset import Dataset, Sample
from compress.data.images import find_images
from compress.data.yolo import read_yolo
from compress.errors import InputError


def open_dataset(path: Path) -> Dataset:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file():
        return read_yolo(path)
    if (path / "data.yaml").is_file():
        return read_yolo(path / "data.yaml")
    return read_class_folders(path) or open_pictures(path)


def open_pictures(folder: Path) -> Dataset:
    """Every picture below `folder`, without labels."""
    pictures = find_images(folder)
    if not pictures:
        raise InputError(f"{folder}: holds no pictures")
    return Dataset(folder, (), tuple(map(Sample, pictures)), ())
