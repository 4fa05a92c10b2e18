"""Matching a data set's classes to a model's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from compress.data.dataset import Boxes, Dataset, Sample
from compress.errors import InputError


def _key(name: str) -> str:
    return "".join(letter for letter in name.casefold() if letter.isalnum())


def match_classes(dataset: Dataset, model_classes: Sequence[str]) -> list[int | None]:
    """The model's id for each class of the data. One side may have more classes than the other, not both."""
    data_keys, model_keys = [_key(name) for name in dataset.classes], [_key(name) for name in model_classes]
    if data_keys == model_keys:
        return list(range(len(model_keys)))
    if set(data_keys) <= set(model_keys) or set(model_keys) <= set(data_keys):
        return [model_keys.index(key) if key in model_keys else None for key in data_keys]
    raise InputError(
        f"{dataset.source}: its classes ({_few(dataset.classes)}) are not the model's ({_few(model_classes)})"
    )


def align_classes(dataset: Dataset, model_classes: Sequence[str]) -> tuple[Dataset, tuple[int, ...]]:
    """The data with the model's class ids, and the ids of the model's classes that the data covers."""
    matched = match_classes(dataset, model_classes)
    ids = np.array([-1 if index is None else index for index in matched])

    def convert(samples: Sequence[Sample]) -> tuple[Sample, ...]:
        converted = []
        for sample in samples:
            truth = sample.truth
            if isinstance(truth, Boxes):
                known = ids[truth.class_ids] >= 0
                truth = Boxes(truth.corners[known], ids[truth.class_ids][known], truth.crowd[known])
            elif truth is not None and (truth := matched[truth]) is None:
                dataset.skipped.add("picture of a class that the model lacks", sample.path)
                continue
            converted.append(Sample(sample.path, truth))
        return tuple(converted)

    aligned = replace(dataset, classes=tuple(model_classes), train=convert(dataset.train), val=convert(dataset.val))
    return aligned, tuple(sorted({index for index in matched if index is not None}))


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
