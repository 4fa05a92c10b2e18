"""Pictures and their labels, whatever format they came in."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from compress.errors import InputError
from compress.model.graph import Array
from compress.support.files import file_digest

ALSO_IN_VAL = "training picture that duplicates a validation picture"


@dataclass(frozen=True, eq=False, slots=True)
class Boxes:
    corners: Array  # (n, 4): x1, y1, x2, y2 as fractions of the upright picture
    class_ids: Array
    crowd: Array

    @classmethod
    def of(cls, corners: object, class_ids: object, crowd: object = None) -> "Boxes":
        ids = np.asarray(class_ids, np.int64)
        flags = np.zeros(len(ids), bool) if crowd is None else np.asarray(crowd, bool)
        return cls(np.asarray(corners, np.float64).reshape(-1, 4), ids, flags)


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    path: Path
    truth: Boxes | int | None = None  # boxes, a class id, or no label


class Skipped:
    """What a command left out, by reason, so that it can be counted and shown."""

    def __init__(self) -> None:
        self._places: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._unread: set[Path] = set()

    def add(self, reason: str, place: object) -> None:
        self._places[reason][str(place)] = None

    def add_unread(self, reason: str, picture: Path) -> None:
        self.add(reason, picture)
        self._unread.add(picture)

    def counts(self) -> dict[str, int]:
        return {reason: len(places) for reason, places in self._places.items()}

    def count_kept(self, samples: Sequence[Sample]) -> int:
        return sum(sample.path not in self._unread for sample in samples)

    def places(self) -> dict[str, list[str]]:
        return {reason: list(places) for reason, places in self._places.items()}

    def lines(self) -> list[str]:
        return [
            f"Skipped {len(places)} ({reason}); the first is {next(iter(places))}"
            for reason, places in self._places.items()
        ]


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Path
    classes: tuple[str, ...]  # empty when nothing is labelled
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]  # empty when the data has a single split, which is then `train`
    skipped: Skipped = field(default_factory=Skipped)
    labels_implied: bool = False  # the classes are only folder names, which may as well be places or days

    @classmethod
    def of(
        cls, source: Path, classes: Sequence[str], splits: Mapping[str, Sequence[Sample]], skipped: Skipped
    ) -> "Dataset":
        """Each picture counts once, and one that is scored is never learnt from."""
        val = _once_each(splits.get("val") or splits.get("test", ()), skipped)
        listed = _once_each(splits.get("train", ()), skipped)
        scored = copies_among(val, listed)
        train = tuple(sample for path, sample in listed.items() if path not in scored)
        if not train and not val:
            raise InputError(f"{source}: holds no pictures")
        if train or not listed.keys() <= val.keys():  # naming one folder twice is how YOLO says "one split"
            for path in filter(scored.__contains__, listed):
                skipped.add(ALSO_IN_VAL, path)
        if not train:
            return cls(source, tuple(classes), tuple(val.values()), (), skipped)
        return cls(source, tuple(classes), train, tuple(val.values()), skipped)

    @property
    def labelled(self) -> bool:
        return bool(self.classes)

    def without_labels(self) -> "Dataset":
        train, val = (tuple(Sample(sample.path) for sample in split) for split in (self.train, self.val))
        return Dataset(self.source, (), train, val, self.skipped)


def _once_each(samples: Sequence[Sample], skipped: Skipped) -> dict[Path, Sample]:
    unique: dict[Path, Sample] = {}
    for sample in samples:
        if unique.setdefault(sample.path, sample) is not sample:
            skipped.add("repeat of a picture in the same split", sample.path)
    return unique


def copies_among(originals: Collection[Path], candidates: Collection[Path]) -> set[Path]:
    """The candidates that have the bytes of an original. Only files of equal size are read."""
    by_size: defaultdict[int, list[Path]] = defaultdict(list)
    for path in originals if candidates else ():
        with suppress(OSError):
            by_size[path.stat().st_size].append(path)
    digests = cache(lambda size: set(map(file_digest, by_size[size])))
    copies = {path for path in candidates if path in originals}
    for path in set(candidates) - copies if by_size else ():
        with suppress(OSError):  # whoever opens the picture reports that
            if (size := path.stat().st_size) and size in by_size and file_digest(path) in digests(size):
                copies.add(path)
    return copies
