"""Filling up rare classes by showing their pictures more often. Augmentation makes each showing differ."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from compress.data.dataset import Boxes, Sample

_MOST_REPEATS = 10  # beyond this a class's few pictures are only learnt by heart


def filled_up(samples: Sequence[Sample], share: float, seed: int) -> list[int]:
    """An epoch's pictures by index: each once, and more until each class has `share` of the commonest one's number."""
    shown = [_classes(sample) for sample in samples]
    showing: defaultdict[int, list[int]] = defaultdict(list)
    for index, classes in enumerate(shown):
        for class_id in classes:
            showing[class_id].append(index)
    counts = Counter({class_id: len(indices) for class_id, indices in showing.items()})
    target = math.ceil(share * max(counts.values(), default=0))
    random, epoch = np.random.default_rng(seed), list(range(len(samples)))
    for class_id, indices in sorted(showing.items(), key=lambda item: len(item[1])):
        missing = min(target, _MOST_REPEATS * len(indices)) - counts[class_id]
        for index in np.resize(random.permutation(indices), max(missing, 0)).tolist():
            epoch.append(index)
            counts.update(shown[index])
    return epoch


def _classes(sample: Sample) -> set[int]:
    truth = sample.truth
    if isinstance(truth, Boxes):
        return set(truth.class_ids[~truth.crowd].tolist())
    return set() if truth is None else {truth}
