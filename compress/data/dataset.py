"""Pictures and their labels, whatever format they came in."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from compress.errors import InputError
from compress.model.graph import Array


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

    def add(self, reason: str, place: object) -> None:
        self._places[reason][str(place)] = None

    def counts(self) -> dict[str, int]:
        return {reason: len(places) for reason, places in self._places.items()}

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
        val = _by_file(splits.get("val") or splits.get("test", ()), skipped)
        listed = _by_file(splits.get("train", ()), skipped)
        train = [sample for file, sample in listed.items() if file not in val]
        if not train:
            if not val:
                raise InputError(f"{source}: holds no pictures")
            return cls(source, tuple(classes), tuple(val.values()), (), skipped)
        for file, sample in listed.items():
            if file in val:
                skipped.add("training picture that is also in the validation split", sample.path)
        return cls(source, tuple(classes), tuple(train), tuple(val.values()), skipped)

    @property
    def labelled(self) -> bool:
        return bool(self.classes)

    def without_labels(self) -> "Dataset":
        train, val = (tuple(Sample(sample.path) for sample in split) for split in (self.train, self.val))
        return Dataset(self.source, (), train, val, self.skipped)


def _by_file(samples: Sequence[Sample], skipped: Skipped) -> dict[str, Sample]:
    """Keyed by the file itself, which links and `..` give several names."""
    unique: dict[str, Sample] = {}
    for sample in samples:
        if unique.setdefault(os.path.realpath(sample.path), sample) is not sample:
            skipped.add("repeat of a picture in the same split", sample.path)
    return unique
