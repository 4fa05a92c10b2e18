"""Matching a data set's classes to a model's."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from compress.data.dataset import Boxes, Dataset, Sample
from compress.data.imagenet import imagenet_names, names_by_wordnet_id
from compress.errors import InputError


def placeholder_names(count: int) -> tuple[str, ...]:
    return tuple(f"class{index}" for index in range(count))


def are_placeholders(names: Sequence[str]) -> bool:
    return all(_key(name) in (str(index), f"class{index}") for index, name in enumerate(names))


def _key(name: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKC", name).casefold() if letter.isalnum()) or name


class _Index:
    """Finds a model's classes by name, whatever the case and punctuation, or by WordNet id."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._ids: defaultdict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(classes):
            self._ids[_key(name)].append(index)
        # Lists of ImageNet's names differ in wording, and most have two cranes; the order is always the same.
        ours = imagenet_names()
        alike = sum(_key(a.partition(",")[0]) == _key(b) for a, b in zip(classes, ours, strict=False))
        is_imagenet = len(classes) == len(ours) and alike > len(ours) / 2
        for index, (wordnet_id, name) in enumerate(names_by_wordnet_id().items()):
            self._ids.setdefault(wordnet_id, [index] if is_imagenet else self._ids.get(_key(name), []))
        for wordnet_id, name in names_by_wordnet_id().items():
            self._ids.setdefault(_key(name), self._ids[wordnet_id])

    def find(self, name: str, source: object) -> int | None:
        found = self._ids.get(_key(name), [])
        found = [index for index in found if self._classes[index] == name] or found
        if len(found) > 1:
            indices = " and ".join(map(str, found))
            raise InputError(f"{source}: the model's classes {indices} are each called {name}; use indices or rename")
        return found[0] if found else None


def find_classes(wanted: Sequence[str], model_classes: Sequence[str], source: object) -> list[int]:
    """The ids of classes given by name, WordNet id or index, in that order of preference."""
    index, ids = _Index(model_classes), []
    for name in wanted:
        found = index.find(name, source)
        if found is None and re.fullmatch("[0-9]{1,9}", name) and int(name) < len(model_classes):
            found = int(name)
        if found is None:
            close = [other for other in model_classes if _key(name) in _key(other)]
            close = close or difflib.get_close_matches(name, model_classes)
            hint = f"the closest are {_few(close)}" if close else f"its {len(model_classes)} are {_few(model_classes)}"
            raise InputError(f"{source}: the model has no class {name}; {hint}")
        ids.append(found)
    if not ids:
        raise InputError(f"{source}: names no class")
    return list(dict.fromkeys(ids))


def match_classes(dataset: Dataset, model_classes: Sequence[str]) -> list[int | None]:
    return match_names(dataset.classes, model_classes, dataset.source)


def match_names(data_classes: Sequence[str], model_classes: Sequence[str], source: object) -> list[int | None]:
    """The model's id for each class of the data. One side may have more classes than the other, not both."""
    data_keys, model_keys = [_key(name) for name in data_classes], [_key(name) for name in model_classes]
    nameless = (are_placeholders(model_classes) or are_placeholders(data_classes)) and set(data_keys) != set(model_keys)
    if list(data_classes) == list(model_classes) or (nameless and len(data_keys) == len(model_keys)):
        return list(range(len(model_keys)))
    index = _Index(model_classes)
    matched = [index.find(name, source) for name in data_classes]
    covered = Counter(found for found in matched if found is not None)
    if twice := [model_classes[found] for found, count in covered.items() if count > 1]:
        raise InputError(f"{source}: several of its classes are called {twice[0]}; give each its own name")
    if None not in matched or len(covered) == len(model_classes):
        return matched
    hint = "; name the model's with --class-names" if are_placeholders(model_classes) else ""
    raise InputError(f"{source}: its classes ({_few(data_classes)}) are not the model's ({_few(model_classes)}){hint}")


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
