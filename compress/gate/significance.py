"""What a list of paired timing ratios shows. A sign test: outliers count for no more than any other round."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "slower", "inconclusive"]
_RISK = 0.01  # that the true ratio lies beyond either end of the interval


@dataclass(frozen=True)
class Estimate:
    ratio: float
    low: float
    high: float

    def is_clear(self, limit: float) -> bool:
        """More rounds would hardly change the verdict."""
        return self.high <= limit or self.low > limit

    def verdict(self, limit: float) -> Verdict:
        """Slower needs size, a ratio above the limit, and significance, an interval above 1."""
        if self.ratio > limit and self.low > 1:
            return "slower"
        return "ok" if self.high <= limit else "inconclusive"


def estimate(ratios: Sequence[float]) -> Estimate:
    """The median and its confidence interval, which is unbounded when there are too few ratios."""
    ordered, count = sorted(ratios), len(ratios)
    tail, outside = 0, 0
    while (tail := tail + math.comb(count, outside)) / 2**count <= _RISK:
        outside += 1
    low, high = (ordered[outside - 1], ordered[-outside]) if outside else (0.0, math.inf)
    return Estimate(statistics.median(ordered), low, high)
