"""COCO data: a JSON file of images, annotations and categories, for each split."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.dataclasses import dataclass

from compress.data.dataset import Dataset, Sample, Skipped
from compress.data.images import find_images
from compress.data.labels import BadLabel, Row, class_name, pixel_boxes, settle
from compress.data.layout import split_folders, split_mentioned, split_named, used_splits
from compress.data.locate import Locator, fold, path_parts, shared_tail, split_of
from compress.errors import InputError
from compress.support.documents import parse_json, validate
from compress.support.files import read_text
from compress.support.progress import progress

_IDS_AS_TEXT = ConfigDict(coerce_numbers_to_str=True)  # one file may write an id as 7 here and as "7" there
_ANNOTATION_FOLDERS = ("annotations", "annotation", "labels")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


@dataclass(slots=True, config=_IDS_AS_TEXT)
class _Image:
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


@dataclass(slots=True, config=_IDS_AS_TEXT)
class _Annotation:
    image_id: str
    category_id: int
    bbox: Annotated[tuple[float, ...], Field(max_length=4)] | None = None
    iscrowd: bool | None = False


@dataclass(slots=True, config=_IDS_AS_TEXT)
class _Category:
    id: int
    name: Annotated[str, Field(min_length=1)]
    supercategory: str | None = None


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = Field(min_length=1)


def find_coco(root: Path) -> dict[str, Path]:
    """The annotation file of each split of a folder. Empty when the folder is not COCO data."""
    entries = Locator().entries
    homes = [root, *(path for path in entries(root) if fold(path.name) in _ANNOTATION_FOLDERS)]
    homes += [folder for folders in split_folders(entries(root)).values() for folder in folders]
    by_split: dict[str, list[Path]] = {}
    for file in (path for home in homes for path in entries(home) if _looks_like_coco(path)):
        by_split.setdefault(split_of(file, root) or split_mentioned(file.stem) or "all", []).append(file)
    if named := used_splits(by_split):
        by_split = {split: by_split[split] for split in named}
    for files in by_split.values():
        if len(files) > 1:
            raise InputError(f"{root}: holds both {files[0].name} and {files[1].name}; give the one to use")
    return {"train" if split == "all" else split: files[0] for split, files in by_split.items()}


def _looks_like_coco(path: Path) -> bool:
    if path.suffix.lower() != ".json" or path.name.startswith(_OTHER_TASKS) or not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(1 << 16)
    return any(key in start for key in (b'"images"', b'"annotations"', b'"categories"'))


def read_coco(source: Path, files: dict[str, Path]) -> Dataset:
    skipped = Skipped()
    classes: dict[str, int] = {}
    splits = {}
    for split, file in files.items():
        document = _read_file(file)
        ids = {each.id: classes.setdefault(class_name(each.name), len(classes)) for each in _real_categories(document)}
        splits[split] = _samples(file, document, ids, skipped)
        if not splits[split]:
            if split == "val" or len(files) == 1:
                example = f", such as {document.images[0].file_name}" if document.images else ""
                raise InputError(f"{file}: found none of its pictures{example}")
            skipped.add(f"{split} file that leads to no pictures", file)
    return Dataset.of(source, tuple(classes), splits, skipped)


def _read_file(file: Path) -> _File:
    document = parse_json(read_text(file), file, _without_masks)
    if not isinstance(document, dict) or "images" not in document:
        raise InputError(f"{file}: is not COCO data, which has the keys images, annotations and categories")
    parsed = validate(_File, document, file)
    for key, ids in (("images", [e.id for e in parsed.images]), ("categories", [e.id for e in parsed.categories])):
        if len(set(ids)) < len(ids):
            raise InputError(f"{file}: {key}: two have the same id")
    return parsed


def _without_masks(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Masks are most of a large file, and are dropped as they are parsed."""
    record = dict(pairs)
    outlines = record.pop("segmentation", None)
    if not record.get("bbox") and outlines and isinstance(outlines, list):
        with suppress(TypeError, ValueError):  # then it has no box, which is reported
            xs, ys = ([value for outline in outlines for value in outline[axis::2]] for axis in (0, 1))
            record["bbox"] = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    return record


def _real_categories(document: _File) -> list[_Category]:
    """Roboflow adds a category that is only the others' parent."""
    used = {annotation.category_id for annotation in document.annotations}
    parents = {each.supercategory for each in document.categories}
    real = [e for e in document.categories if e.id in used or e.supercategory != "none" or e.name not in parents]
    return sorted(real, key=lambda each: each.id)


def _samples(file: Path, document: _File, class_ids: dict[int, int], skipped: Skipped) -> list[Sample]:
    numbers: dict[str, list[int]] = {image.id: [] for image in document.images}
    for number, annotation in enumerate(document.annotations):
        if annotation.image_id in numbers:
            numbers[annotation.image_id].append(number)
        else:
            skipped.add("annotation of an image that is not listed", f"{file}, annotations.{number}")
    finder, samples, faults = _PictureFinder(file), [], []
    for image in progress(document.images, "Reading labels"):
        if not (picture := finder.find(image.file_name)):
            skipped.add("listed picture that is missing", f"{image.file_name} in {file}")
            continue
        try:
            rows = [_row(document.annotations[n], class_ids, f"{file}, annotations.{n}") for n in numbers[image.id]]
            samples.append(Sample(picture, pixel_boxes(rows, picture, image.width or 0, image.height or 0, skipped)))
        except BadLabel as fault:
            faults.append(fault)
    settle(faults, len(samples) + len(faults), skipped)
    return samples


def _row(annotation: _Annotation, class_ids: dict[int, int], place: str) -> tuple[Row, str]:
    if annotation.category_id not in class_ids:
        raise BadLabel("a category_id is not among the categories", place)
    if annotation.bbox is None or len(annotation.bbox) < 4:
        raise BadLabel("an annotation has no bbox", place)
    x, y, width, height = annotation.bbox
    return (x, y, x + width, y + height, class_ids[annotation.category_id], bool(annotation.iscrowd)), place


class _PictureFinder:
    """COCO files do not say where their pictures are."""

    def __init__(self, file: Path) -> None:
        self._file = file = Path(os.path.abspath(file))  # noqa: PTH100 (`resolve` would leave a linked data folder)
        self._root = file.parent.parent if fold(file.parent.name) in _ANNOTATION_FOLDERS else file.parent
        self._split = split_named(file.parent.name) or split_mentioned(file.stem)
        self._locator = Locator()
        parents = [self._root, self._root / "images"]
        folders = [folder for parent in parents for folder in self._locator.entries(parent)]
        own = [folder for folder in folders if self._split and split_named(folder.name) == self._split]
        own.sort(key=lambda folder: folder.name not in file.stem)  # val2017 before val2014
        self._usual = [*own, *(folder / "images" for folder in own), *parents]

    def find(self, file_name: str) -> Path | None:
        parts = path_parts(file_name)
        if not parts:
            return None
        return self._locator.find(file_name, self._usual) or self._best(self._by_name.get(fold(parts[-1]), ()), parts)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        pictures: dict[str, list[Path]] = {}
        for picture in find_images(self._root):
            if not self._split or split_of(picture, self._root) in (self._split, None):
                pictures.setdefault(fold(picture.name), []).append(picture)
        return pictures

    def _best(self, namesakes: Iterable[Path], parts: Sequence[str]) -> Path | None:
        ranked = sorted(((shared_tail(path.parts, parts), path) for path in namesakes), reverse=True)
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            raise InputError(f"{self._file}: {parts[-1]} could be {ranked[0][1]} or {ranked[1][1]}; add its folder")
        return ranked[0][1] if ranked else None
