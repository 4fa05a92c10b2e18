from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from compress.data import open_dataset
from compress.data.dataset import ALSO_IN_VAL, Boxes, Dataset, Sample
from compress.data.duplicates import LEAST_SIMILARITY, THUMBNAIL_SIDE, closest, fingerprint
from compress.data.images import read_header
from compress.data.reading import readable_images
from compress.errors import InputError
from compress.model.graph import Array

_COCO_SIZE_BOUNDS = (32, 96)  # pixels, of the side of a square of the box's area


def audit(data: str | Path) -> dict[str, Any]:
    """Counts by class, picture and box sizes, what cannot be used, and validation pictures that training has seen."""
    dataset = open_dataset(Path(data))
    named = {"train": dataset.train, "val": dataset.val} if dataset.val else {"all": dataset.train}
    splits = {name: _survey(name, samples, dataset) for name, samples in named.items()}
    if not any(split.samples for split in splits.values()):
        raise InputError(f"{data}: none of its pictures can be read, such as {dataset.train[0].path}")
    has_boxes = any(split.box_sides for split in splits.values())
    return {
        "data": str(data),
        "task": ("detect" if has_boxes else "classify") if dataset.labelled else None,
        "classes": list(dataset.classes),
        "splits": {name: _counts(split, len(dataset.classes)) for name, split in splits.items()},
        "image_long_side": _spread([side for split in splits.values() for side in split.long_sides]),
        "box_sizes": _box_sizes(list(splits.values())),
        "near_duplicates": _near_duplicates(splits["val"], splits["train"], dataset) if dataset.val else [],
        "skipped": dataset.skipped.counts(),
        "skipped_files": dataset.skipped.places(),
    }


@dataclass
class _Survey:
    """A few numbers for each readable picture of a split."""

    samples: list[Sample] = field(default_factory=list)
    fingerprints: list[Array] = field(default_factory=list)
    long_sides: list[int] = field(default_factory=list)
    box_sides: list[Array] = field(default_factory=list)  # in pixels


def _survey(name: str, samples: tuple[Sample, ...], dataset: Dataset) -> _Survey:
    survey = _Survey()
    with suppress(InputError):  # a split with no readable picture is a finding
        for sample, image in readable_images(samples, dataset.skipped, f"Reading {name}", 2 * THUMBNAIL_SIDE):
            (height, width), _ = read_header(sample.path)
            survey.samples.append(sample)
            survey.fingerprints.append(fingerprint(image))
            survey.long_sides.append(max(height, width))
            if isinstance(boxes := sample.truth, Boxes):
                corners = boxes.corners[~boxes.crowd]
                survey.box_sides.append(np.sqrt((corners[:, 2:] - corners[:, :2]).prod(1) * height * width))
    return survey


def _counts(split: _Survey, classes: int) -> dict[str, Any]:
    pictures: Counter[int] = Counter()
    boxes: Counter[int] = Counter()
    backgrounds = ignored = 0
    for truth in (sample.truth for sample in split.samples):
        if isinstance(truth, Boxes):
            ids = truth.class_ids[~truth.crowd].tolist()
            boxes.update(ids)
            pictures.update(set(ids))
            backgrounds += not len(truth.class_ids)
            ignored += int(truth.crowd.sum())
        elif truth is not None:
            pictures[truth] += 1
    counts = {"images": len(split.samples), "images_by_class": [pictures[index] for index in range(classes)]}
    if split.box_sides:
        by_class = [boxes[index] for index in range(classes)]
        counts |= {"boxes": boxes.total(), "boxes_by_class": by_class, "backgrounds": backgrounds, "crowds": ignored}
    return counts


def _box_sizes(splits: list[_Survey]) -> dict[str, Any] | None:
    pairs = [pair for split in splits for pair in zip(split.box_sides, split.long_sides, strict=False)]
    sides = np.concatenate([np.zeros(0), *(sides for sides, _ in pairs)])
    if not len(sides):
        return None
    small, medium, large = np.bincount(np.digitize(sides.round(6), _COCO_SIZE_BOUNDS), minlength=3).tolist()
    shares = np.concatenate([sides / long_side for sides, long_side in pairs])
    return {"small": small, "medium": medium, "large": large, "side": _spread(sides), "share": _spread(shares)}


def _spread(values: Any) -> dict[str, float]:
    percentiles = np.percentile(values, [0, 10, 50, 90, 100]).tolist()
    return dict(zip(("min", "p10", "median", "p90", "max"), percentiles, strict=True))


def _near_duplicates(val: _Survey, train: _Survey, dataset: Dataset) -> list[dict[str, Any]]:
    # Exact copies never reach `dataset.train`, but the user's own training has seen them.
    left_out = tuple(Sample(Path(place)) for place in dataset.skipped.places().get(ALSO_IN_VAL, ()))
    copies = _survey("copies", left_out, dataset)
    seen = copies.samples + train.samples
    if not (val.samples and seen):
        return []
    indices, similarities = closest(np.array(val.fingerprints), np.array(copies.fingerprints + train.fingerprints))
    return [
        {"val": str(sample.path), "train": str(seen[index].path), "similarity": round(float(similarity), 3)}
        for sample, index, similarity in zip(val.samples, indices, similarities, strict=True)
        if similarity >= LEAST_SIMILARITY
    ]
