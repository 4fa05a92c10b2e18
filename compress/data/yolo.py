"""YOLO data: a YAML that names the splits and classes, or a folder with a list of classes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compress.data.dataset import Dataset, Sample, Skipped
from compress.data.images import IMAGE_SUFFIXES, find_files, find_images
from compress.data.labels import class_name
from compress.data.layout import split_named, used_splits
from compress.data.locate import Locator, path_parts, split_of
from compress.data.yolo_labels import CLASS_LISTS, LabelReader
from compress.errors import InputError
from compress.support.documents import read_yaml
from compress.support.files import read_text

_NOTHING = ("", "~", "null", "Null", "NULL", "None")
_MAX_CLASSES = 100_000


def read_yolo(path: Path) -> Dataset:
    document = _read_document(path)
    names = _class_names(document, path)
    locator, skipped = Locator(), Skipped()
    entries = _split_entries(document, path)
    root = document.get("path", "")
    if not isinstance(root, str):
        raise InputError(f"{path}: path: must be one folder")
    pictures: dict[str, list[Path]] = {}
    for split in used_splits(entries):
        pictures[split] = []
        for entry in entries[split]:
            found = _pictures_at(entry, root, path, locator, skipped)
            # Scoring needs no training pictures, and many downloads name a test split that they lack.
            if not found and (split == "val" or len(entries) == 1):
                raise InputError(f"{path}: {split}: found no pictures at {entry}" + f" (path: {root})" * bool(root))
            if not found:
                skipped.add(f"{split} entry that leads to no pictures", entry)
            pictures[split] += found
    return _labelled(path, names, pictures, "kpt_shape" in document, locator, skipped)


def read_yolo_folder(root: Path, class_list: Path) -> Dataset:
    """As labelImg, Label Studio, CVAT and Darknet save it: no YAML, and a class on each line of a text file."""
    skipped = Skipped()
    pictures: dict[str, list[Path]] = {}
    for picture in find_images(root, skipped):
        pictures.setdefault(split_of(picture, root) or "train", []).append(picture.absolute())
    used = {split: pictures[split] for split in used_splits(pictures)}
    return _labelled(root, dict(enumerate(_lines(class_list))), used, False, Locator(), skipped)


def _labelled(
    source: Path,
    names: dict[int, str],
    pictures: dict[str, list[Path]],
    has_keypoints: bool,
    locator: Locator,
    skipped: Skipped,
) -> Dataset:
    reader = LabelReader({written: ours for ours, written in enumerate(names)}, has_keypoints, locator, skipped)
    splits = {split: reader.samples(members) for split, members in pictures.items() if members}
    for split, samples in splits.items():
        if samples is None:
            first = pictures[split][0]
            if split == "val" or not any(splits.values()):
                raise InputError(
                    f"{source}: no {split} picture has a label file; {first} needs {first.stem}.txt beside it, or "
                    "under labels/ in the place of images/. To use pictures without labels, give their folder"
                )
            skipped.add(f"labels of the {split} split: no label file was found", first.parent)
    labelled = {split: samples for split, samples in splits.items() if samples}
    labelled.setdefault("train", [Sample(picture) for picture in pictures.get("train", ())])
    return Dataset.of(source, tuple(names.values()), labelled, skipped)


def _read_document(path: Path) -> dict[str, Any]:
    document = read_yaml(path, as_text=True)
    if not isinstance(document, dict):
        raise InputError(f"{path}: is not a YOLO data file, which has the keys train, val and names")
    lowered = {key.strip().lower(): value for key, value in document.items()}
    if len(lowered) < len(document):
        raise InputError(f"{path}: has two keys that differ only in case")
    return {key: value for key, value in lowered.items() if value and value not in _NOTHING}


def _class_names(document: dict[str, Any], path: Path) -> dict[int, str]:
    names, count = document.get("names"), document.get("nc")
    if count is not None and not (_is_id(count) and 0 < int(count) <= _MAX_CLASSES):
        raise InputError(f"{path}: nc: must be the number of classes, not {count!r}")
    if names is None and count is None:
        raise InputError(f"{path}: is not a YOLO data file: it has no names")
    if names is None:
        names = [f"class_{index}" for index in range(int(document["nc"]))]  # as training then names them
    if isinstance(names, str):
        if not (file := Locator().find(names, [path.parent], [path.parent])):
            raise InputError(f"{path}: names: must be a list such as [cat, dog], a map from ids, or a file of names")
        names = _lines(file)
    if isinstance(names, list) and all(isinstance(item, dict) and len(item) == 1 for item in names):
        pairs = [pair for item in names for pair in item.items()]  # typed as `- 0: cat`
    else:
        pairs = list(names.items()) if isinstance(names, dict) else [(str(i), name) for i, name in enumerate(names)]
    for key, name in pairs:
        if not (_is_id(key) and isinstance(name, str) and name.strip()):
            raise InputError(f"{path}: names: each class needs an id from 0 and a name, not {key!r}: {name!r}")
    by_id = dict(sorted((int(key), class_name(name)) for key, name in pairs))
    if not by_id or len(by_id) < len(pairs):
        raise InputError(f"{path}: names: {'gives an id twice' if by_id else 'is empty'}")
    if count is not None and int(count) != len(by_id):
        raise InputError(f"{path}: nc is {count}, but names lists {len(by_id)} classes")
    return by_id


def _is_id(text: object) -> bool:
    return isinstance(text, str) and text.strip().isdecimal() and len(text) < 10


def _split_entries(document: dict[str, Any], path: Path) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    for key, value in document.items():
        if key in ("train", "training", "val", "valid", "validation", "test") and (split := split_named(key)):
            listed = value if isinstance(value, list) else [value]
            if not all(isinstance(entry, str) and entry.strip() for entry in listed):
                raise InputError(f"{path}: {key}: must be a folder, a text file that lists pictures, or several")
            if entries.setdefault(split, listed) != listed:
                raise InputError(f"{path}: names the {split} split twice; remove {key}")
    if not entries:
        raise InputError(f"{path}: names no pictures: it needs the key train or val")
    return entries


def _pictures_at(entry: str, root: str, data_file: Path, locator: Locator, skipped: Skipped) -> list[Path]:
    here = data_file.absolute().parent
    # Trainers read relative paths from the data file, from their repository above it, or from the working folder.
    starts = [here, here.parent, Path.cwd()]
    stated = locator.find(root, starts) if root else None
    roots = [stated, here] if stated else [here]
    # Roboflow's `../train/images` means the folder beside the data file, whatever lies one level up.
    exported = re.fullmatch(r"\.\./((?:train|valid|test)/images)/?", entry) if not root else None
    found = (
        (locator.find(exported[1], roots) if exported else None)
        or locator.find(entry, roots)
        or (locator.find(f"{root}/{entry}", [], roots) if root else None)
        or locator.find(entry, [], roots)
        or locator.find(entry, starts)
    )
    if found is None:
        return []
    if found.is_dir():
        return find_images(found, skipped)
    return _listed_pictures(found, list(dict.fromkeys([found.parent, *roots])), locator, skipped)


def _listed_pictures(listing: Path, roots: Sequence[Path], locator: Locator, skipped: Skipped) -> list[Path]:
    pictures = []
    for line in _lines(listing):
        written = line.strip("\"'")
        if path_parts(written) and (picture := locator.find(written, roots, roots)):
            pictures.append(picture)
        else:
            skipped.add("listed picture that is missing", f"{written} in {listing}")
    return pictures


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def find_data_file(root: Path) -> Path | None:
    """`data.yaml`, or else the folder's one YAML file that names classes and pictures."""
    files = [path for path in Locator().entries(root) if path.suffix.lower() in (".yaml", ".yml") and path.is_file()]
    found = [path for path in files if path.stem.lower() == "data"] or list(filter(_describes_data, files))
    if len(found) > 1:
        raise InputError(f"{root}: holds both {found[0].name} and {found[1].name}; give the one to use")
    return found[0] if found else None


def _describes_data(path: Path) -> bool:
    keys = set(re.findall(r"^\W*(\w+)\W*:", read_text(path).lower(), re.MULTILINE))
    return bool(keys & {"names", "nc"}) and any(map(split_named, keys))


def find_class_list(root: Path) -> Path | None:
    """The list of classes of a folder that has label files too."""
    locator = Locator()
    homes = [root, root / "labels", root / "images", root / "train", root / "labels/train", root / "train/labels"]
    found = next((file for home in homes for name in CLASS_LISTS if (file := locator.child(home, name))), None)
    if found is None:
        return None
    files = list(find_files(root, Skipped()))
    stems = {path.stem for path in files if path.suffix.lower() == ".txt"}
    return found if any(path.stem in stems for path in files if path.suffix.lower() in IMAGE_SUFFIXES) else None
