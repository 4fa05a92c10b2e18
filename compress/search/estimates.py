"""Which pictures the search decides on, and what they say of a candidate's loss."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from compress.formats.exported import ExportedModel
from compress.model.counting import count_model
from compress.model.model import Model

Scores = dict[str, float]
_MOST_SHARE = 0.15
_FEWEST, _MOST = 8, 200
_NEIGHBOURS = 5  # pictures with adjacent names are often alike, so they are held apart together
_SHARE_OF_THE_BUDGET = 0.003  # for running the original once on the deciding pictures


class Estimator(Protocol):
    label_credit: float  # points that learning from labels may win back, beyond what `points_lost` sees

    def score(self, model: ExportedModel) -> Scores: ...

    def points_lost(self, scores: Scores) -> Scores: ...


@dataclass(frozen=True)
class Estimates:
    """An original that was trained on the pictures has an advantage on any that a candidate has not learnt from.

    The fair comparison is then on `shared` pictures, which both have learnt.
    """

    held_apart: Estimator
    shared: Estimator | None

    def of(self, file: ExportedModel) -> tuple[Scores, float, float]:
        """The agreement on the pictures held apart, the estimated loss, and the loss on those pictures."""
        agreement = self.held_apart.score(file)
        cautious = max(self.held_apart.points_lost(agreement).values())
        return agreement, min(cautious, self.loss(file)) if self.shared else cautious, cautious

    def loss(self, file: ExportedModel) -> float:
        estimator = self.shared or self.held_apart
        return max(estimator.points_lost(estimator.score(file)).values())


def hold_apart(
    pictures: Sequence[Path],
    known_to_original: Sequence[Path],
    count: int,
    estimator: Callable[[Sequence[Path]], Estimator],
    seed: int,
) -> tuple[list[Path], Estimates]:
    """The pictures that are left to learn from, and the estimates."""
    count, draw = min(count, math.ceil(_MOST_SHARE * len(pictures))), random.Random(seed)
    together = _NEIGHBOURS if count >= 8 * _NEIGHBOURS else 1
    starts = draw.sample(range(0, len(pictures), together), math.ceil(count / together))
    held = [picture for start in sorted(starts) for picture in pictures[start : start + together]]
    learn = sorted(set(pictures) - set(held)) or held
    shared = sorted(set(known_to_original) & set(learn))
    is_known = len(shared) >= count and 2 * len(known_to_original) > len(pictures)
    return learn, Estimates(estimator(held), estimator(draw.sample(shared, count)) if is_known else None)


def affordable_pictures(original: Model, budget_seconds: float) -> int:
    """From the FLOPs and not from a timing, so that a resumed run holds the same pictures apart."""
    seconds = 0.012 + 0.024 * count_model(original).gflops
    share = _SHARE_OF_THE_BUDGET * (4 if original.spec.task == "classify" else 1)  # it gets fewer views of each
    return min(max(int(share * budget_seconds / seconds), _FEWEST), _MOST)
