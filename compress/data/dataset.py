"""Pictures and their labels, whatever format they came in."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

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

    @property
    def labelled(self) -> bool:
        return bool(self.classes)
