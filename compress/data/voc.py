"""Pascal VOC data: an XML file for each picture, and splits as lists in ImageSets/Main or as folders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from compress.data.dataset import Boxes, Dataset, Sample, Skipped
from compress.data.images import IMAGE_SUFFIXES, find_files, find_images
from compress.data.labels import BadLabel, Row, class_name, pixel_boxes, settle
from compress.data.layout import split_named, used_splits
from compress.data.locate import Locator, fold, path_parts, shared_tail, split_of
from compress.errors import InputError
from compress.support.files import read_text
from compress.support.progress import progress

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_BROKEN = "is not readable XML"


def find_voc(root: Path) -> list[Path]:
    """The annotation files below a folder. Empty when the folder is not VOC data."""
    everything = list(find_files(root, Skipped()))
    stems = {path.stem for path in everything if path.suffix.lower() in IMAGE_SUFFIXES}
    files = [path for path in everything if path.suffix.lower() == ".xml"]
    for file in sorted(files, key=lambda file: file.stem not in stems)[:20]:
        try:
            _parse(file)
        except BadLabel as fault:
            # Broken XML named after a picture is a label to complain about; XML of another kind is none.
            if fault.reason != _BROKEN or file.stem not in stems:
                continue
        return files
    return []


def read_voc(root: Path, files: Sequence[Path]) -> Dataset:
    skipped = Skipped()
    pictures = find_images(root, skipped)
    annotation_of = _pair(files, pictures, root, skipped)
    if not annotation_of:
        raise InputError(f"{root}: found no picture for its annotations, such as {files[0]}")
    # Other folders hold masks or previews.
    homes = {picture.parent for picture in annotation_of}
    for picture in pictures:
        if picture.parent not in homes and not picture.parent.name.startswith("Segmentation"):
            skipped.add("picture in a folder without annotations", picture)
    members = _splits(root, [picture for picture in pictures if picture.parent in homes], skipped)
    ids: dict[str, int] = {}
    boxes_of, faults = {}, []
    for picture in progress([picture for split in members.values() for picture in split], "Reading labels"):
        try:
            file = annotation_of.get(picture)
            boxes_of[picture] = _read_boxes(file, picture, ids, skipped) if file else Boxes.of([], [])
        except BadLabel as fault:
            faults.append(fault)
    settle(faults, len(annotation_of), skipped)
    if not ids:
        raise InputError(f"{root}: its annotations hold no objects")
    classes = sorted(ids)
    rank = np.array([classes.index(name) for name in ids])
    samples = {
        picture: Sample(picture, replace(boxes, class_ids=rank[boxes.class_ids])) for picture, boxes in boxes_of.items()
    }
    splits = {split: [samples[each] for each in listed if each in samples] for split, listed in members.items()}
    return Dataset.of(root, classes, splits, skipped)


def _pair(files: Sequence[Path], pictures: Sequence[Path], root: Path, skipped: Skipped) -> dict[Path, Path]:
    """By file name first: the name inside the XML goes stale when files are renamed."""
    by_stem: dict[str, list[Path]] = {}
    for picture in pictures:
        by_stem.setdefault(fold(picture.stem), []).append(picture)
    pairs: dict[Path, Path] = {}
    for file in sorted(files, key=lambda file: fold(file.stem) not in by_stem):
        namesakes = by_stem.get(fold(file.stem)) or by_stem.get(fold(_stated_stem(file)), [])
        fitting = [each for each in namesakes if len({split_of(each, root), split_of(file, root)} - {None}) < 2]
        nearest = max(fitting, key=lambda each: _closeness(each, file), default=None)
        if nearest is None or pairs.setdefault(nearest, file) != file:
            skipped.add("label file without a picture", file)
    return pairs


def _closeness(picture: Path, file: Path) -> tuple[int, int, bool]:
    depth = sum(parent in file.parents for parent in picture.parents)
    return depth, shared_tail(picture.parent.parts, file.parent.parts), "images" in fold(picture.parent.name)


def _stated_stem(file: Path) -> str:
    try:
        return _stem(_parse(file).findtext("filename", ""))
    except BadLabel:
        return ""


def _stem(written: str) -> str:
    name = Path(*path_parts(written)[-1:])
    return name.stem if name.suffix.lower() in {*IMAGE_SUFFIXES, ".xml"} else name.name


def _splits(root: Path, pictures: Sequence[Path], skipped: Skipped) -> dict[str, list[Path]]:
    locator = Locator()
    members: dict[str, list[Path]] = {}
    for home in (root, *locator.entries(root)):  # VOCdevkit holds a data set for each year
        folder = locator.descend(home, ["ImageSets", "Main"]) or locator.child(home, "ImageSets")
        lists: dict[str, Path] = {}
        for file in locator.entries(folder) if folder else ():
            if file.suffix.lower() == ".txt" and (split := split_named(file.stem)):
                lists.setdefault(split, file)  # train.txt sorts before trainval.txt
        by_stem = {fold(each.stem): each for each in pictures if each.is_relative_to(home)} if lists else {}
        for split in used_splits(lists):
            for line in filter(str.strip, read_text(lists[split]).splitlines()):
                if listed := by_stem.get(fold(_stem(line))):
                    members.setdefault(split, []).append(listed)
                else:
                    skipped.add("listed picture that is missing", f"{line.strip()} in {lists[split]}")
    if not members:
        for picture in pictures:
            members.setdefault(split_of(picture, root) or "train", []).append(picture)
    return {split: members[split] for split in used_splits(members)}


def _parse(file: Path) -> ElementTree.Element:
    try:
        annotation = ElementTree.parse(file).getroot()  # fetches no entities, and bounds their expansion
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise BadLabel(_BROKEN, f"{file} ({error})") from error
    if annotation.tag != "annotation":
        raise BadLabel("is not a VOC annotation", file)
    return annotation


def _read_boxes(file: Path, picture: Path, ids: dict[str, int], skipped: Skipped) -> Boxes:
    annotation = _parse(file)
    rows: list[tuple[Row, str]] = []
    for number, item in enumerate(annotation.iterfind("object"), 1):
        place = f"{file}, object {number}"
        if not (name := class_name(item.findtext("name", ""))):
            raise BadLabel("an object has no name", place)
        x1, y1, x2, y2 = (_number(item.findtext(f"bndbox/{corner}", ""), corner, place) for corner in _CORNERS)
        # A difficult object counts neither way, as a crowd does.
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        corners = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
        rows.append(((*corners, ids.setdefault(name, len(ids)), difficult), place))
    width, height = (_number(annotation.findtext(f"size/{side}") or "0", side, file) for side in ("width", "height"))
    return pixel_boxes(rows, picture, width, height, skipped)


def _number(text: str, tag: str, place: object) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError as error:
        raise BadLabel(f"{tag} is missing or not a number", place) from error
