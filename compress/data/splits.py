"""Which pictures a run learns from, and which it reports on. No picture is in both."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compress.data.dataset import Dataset, Sample, copies_among
from compress.errors import InputError

_SHARE_SET_ASIDE = 0.2
_MOST_SET_ASIDE = 1000


@dataclass(frozen=True)
class Split:
    learn: tuple[Path, ...]
    report: tuple[Sample, ...]
    set_aside: bool  # the reported pictures are a seeded part of the only split


def split_for_run(dataset: Dataset, more_pictures: Sequence[Path], seed: int) -> Split:
    own = [sample.path for sample in dataset.train]
    if dataset.val:
        split = Split(_apart_from(dataset.val, [*own, *more_pictures]), dataset.val, set_aside=False)
    elif dataset.labelled and (others := _apart_from(dataset.train, more_pictures)):
        split = Split(others, dataset.train, set_aside=False)
    else:
        count = min(max(round(len(own) * _SHARE_SET_ASIDE), 1), _MOST_SET_ASIDE, len(own))
        report = tuple(dataset.train[index] for index in sorted(random.Random(seed).sample(range(len(own)), count)))
        split = Split(_apart_from(report, [*own, *more_pictures]), report, set_aside=True)
    if not split.learn:
        raise InputError(f"{dataset.source}: has no pictures to learn from besides those to report on; add --images")
    return split


def _apart_from(reported: Sequence[Sample], pictures: Sequence[Path]) -> tuple[Path, ...]:
    """Each of `pictures` once, without the reported ones or copies of them under other names."""
    unique = {path.resolve(): path for path in pictures if path.is_file()}
    copies = copies_among({sample.path.resolve() for sample in reported}, unique)
    return tuple(path for file, path in unique.items() if file not in copies)
