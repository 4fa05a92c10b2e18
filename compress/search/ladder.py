"""The search: a ladder of ever faster candidates, each pruned from one below it and briefly recovered.

The rung whose estimated loss long training should bring within the bound becomes the winner, and a lower one the
fallback. Speed-ups here are over the start: the unchanged network in its quicker forms.
Decisions read only the candidates' findings, so a resumed search takes the same path.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from compress.model.spec import Size
from compress.passes.base import Context, Pass
from compress.passes.edits import Restructure
from compress.passes.head import FitHead
from compress.passes.prune import Prune
from compress.passes.recover import Recover
from compress.passes.scales import DropScale, drop_scale, droppable_strides
from compress.search.candidates import Candidate, Workshop
from compress.search.sizes import Resize

# Shares of the budget. The winner's last training takes what is left.
_LADDER, _RUNG, _PROOF, _FALLBACK = 0.45, 0.035, 0.14, 0.09
# The loss that a candidate may show, in bounds: after a rung's brief recovery, and at the end.
_RUNG_REACH, _LAST_REACH = 2.2, 2.0
_FALLBACK_REACH = 0.7  # what it aims at after its training, which leaves room for the validation set's noise
_START_REACH = 1.5  # no other lever gains as much for what it loses, so only a clear miss rules the quicker forms out
_CREDIT_SPENT = 0.5  # a winner that spent all of the labels' credit would be vetoed every other time
_LEAST_SHARE_LEFT = 0.5  # of a rung's loss after the proof; a lower one is more likely noise
_MILD = 1.5  # up to this speed-up, a refit on more pictures wins more than a few steps of recovery
_HOPELESS = 15.0
_LEAST_BOUND = 0.1
_STEP = 1.45
_SAME_SPEED, _NEAR_AIM = 1.05, 1.08
_GROWTH, _BOLD_GROWTH = 2.5, 1.2  # the loss grows about as this power of the speed-up's logarithm
_FALLBACK_POWER = 0.7  # of the winner's speed-up, which leaves under half of its loss
_SPEED_MARGIN = 1.04  # the last measurement must confirm --speedup
_LEAST_GAIN = 1.02  # less is the noise of timing
_MOST_RUNGS = 16


@dataclass(frozen=True)
class Goal:
    max_drop: float | None
    speedup: float | None


def _is_same_speed(speedup: float, aim: float) -> bool:
    """Closer for a low aim, where a few percent are much of the gain."""
    return abs(math.log(speedup / aim)) <= math.log(min(_NEAR_AIM, 1.01 * aim**0.1))


class Ladder:
    def __init__(
        self, workshop: Workshop, goal: Goal, sizes: Sequence[Size], whole: Context, seconds_left: Callable[[], float]
    ) -> None:
        """`sizes` are the inputs to try. `whole` is the context of the long trainings."""
        self._shop, self._goal, self._sizes, self._whole, self._left = workshop, goal, list(sizes), whole, seconds_left
        self._bound = max(1.0 if goal.max_drop is None else goal.max_drop, _LEAST_BOUND)
        self._rung_limit, self._last_limit = (
            reach * self._bound + workshop.label_credit for reach in (_RUNG_REACH, _LAST_REACH)
        )
        self._budget = workshop.budget.seconds
        self._start = workshop.start(_START_REACH * self._bound)
        self._rungs, self._ceiling = [self._start], math.inf

    def finalists(self) -> dict[str, Candidate]:
        """By role, the winner first. Empty if nothing came near the goal."""
        found = self._for_speed(self._goal.speedup * _SPEED_MARGIN) if self._goal.speedup else self._within_bound()
        if self._shop.head_start > _SAME_SPEED and not (found and self._goal.speedup):
            found.append(self._start)
        return dict(zip(("winner", "fallback"), found, strict=False))

    def _for_speed(self, speedup: float) -> list[Candidate]:
        if speedup <= self._shop.head_start:
            return [self._start]
        self._try_scales()
        top = self._reach(speedup / self._shop.head_start)
        self._shop.learn_from(self._whole)
        return [] if top is self._start else [self._finish(top, self._left() - self._overhead)]

    def _within_bound(self) -> list[Candidate]:
        self._try_scales()
        top = self._climb()
        if top is self._start or top.loss > _HOPELESS * self._bound:
            return []
        # The proof may learn the pictures held apart, so only these rungs show a cautious loss.
        climbed, share_left = self._rungs[1:], 1.0
        self._shop.learn_from(self._whole)
        if _PROOF * self._budget > 2 * self._overhead:
            top, share_left = self._prove(top)
        # For the fallback a loss counts in full, however loosely the original fits its labels.
        fallback_limit = _FALLBACK_REACH * self._bound / share_left / (1 + self._shop.label_credit)
        cautious_aim = self._cautious_aim(climbed, fallback_limit)
        safer = self._safer(top, min(top.speedup**_FALLBACK_POWER, cautious_aim))
        if safer and _FALLBACK * self._budget > self._overhead:
            safer = self._finish(safer, _FALLBACK * self._budget)
        winner = self._finish(top, self._left() - self._overhead)
        # A small validation set could pass a damaged model by luck.
        kept = [each for each in (winner, safer) if each and each.loss <= self._last_limit]
        last_resort = [winner] * (self._shop.head_start <= _SAME_SPEED)
        return [each for each in kept or last_resort if each.speedup > _LEAST_GAIN]

    def _prove(self, top: Candidate) -> tuple[Candidate, float]:
        """Longer training shows what share of a rung's loss is left, and so whether to step up or down."""
        proven = self._shop.make(top, [self._recovery(top.speedup)], _PROOF * self._budget)
        self._rungs.append(proven)
        share_left = min(max(proven.loss / max(top.loss, 1e-6), _LEAST_SHARE_LEFT), 1)
        # The last training wins back about half as much again.
        credit = _CREDIT_SPENT * self._shop.label_credit
        aim = max(self._aim(proven, proven.loss, self._bound / share_left**0.5 + credit), _SAME_SPEED)
        aim = min(aim, _STEP * proven.speedup, self._ceiling)
        return self._step(proven, aim, (self._bound + credit) / share_left), share_left

    def _step(self, proven: Candidate, aim: float, limit: float) -> Candidate:
        if _is_same_speed(proven.speedup, aim):
            return proven
        if aim < proven.speedup:
            return self._near(aim) or self._rung(aim)
        higher = self._rung(aim, proven) if self._has_time_for_a_rung() else proven
        return higher if higher.loss <= limit else proven

    def _climb(self) -> Candidate:
        latest = self._rungs[-1]
        while self._rungs_left() >= 1:
            step = max(_STEP, 2.5 ** (1 / self._rungs_left())) if latest is not self._start else _STEP
            aim = min(
                self._aim(latest, latest.loss, self._rung_limit, self._growth_from(latest)), step * latest.speedup
            )
            if near := self._near(aim):
                return near
            if aim < _SAME_SPEED:
                break
            fastest, latest = max(rung.speedup for rung in self._rungs), self._rung(aim)
            if aim > fastest and latest.speedup < _LEAST_GAIN * fastest:
                self._ceiling = fastest  # there is no more time to remove
                break
            if any(_is_same_speed(latest.speedup, rung.speedup) for rung in self._rungs[1:-1]):
                break  # finer steps are lost in the noise
            if self._sizes and latest.loss < 0.45 * self._rung_limit and self._rungs_left() >= 2:
                latest = self._try_smaller(latest)
        within = [rung for rung in self._rungs[1:] if rung.loss <= 1.3 * self._rung_limit and rung.speedup > 1]
        if within or len(self._rungs) == 1:
            return max(within or self._rungs, key=lambda rung: rung.speedup)
        return min(self._rungs[1:], key=lambda rung: rung.loss)

    def _reach(self, speedup: float) -> Candidate:
        top, area = self._rungs[-1], math.prod(self._shop.original.model.spec.input_size)
        # The input gives about half of the speed-up, and the network the rest.
        if sizes := [size for size in self._sizes if area / math.prod(size) <= speedup**0.6]:
            top = self._resized(top, sizes[-1])
            self._rungs.append(top)
        while top.speedup < speedup and len(self._rungs) < _MOST_RUNGS:
            missing = speedup * 1.01 / top.speedup
            count = max(min(math.ceil(math.log(missing, _STEP)), self._rungs_left()), 1)
            higher = self._rung(top.speedup * missing ** (1 / count))
            if self._shop.predicted_speedup(higher.model) < 1.005 * self._shop.predicted_speedup(top.model):
                break  # there is no more time to remove
            top = higher
        return top

    def _try_scales(self) -> None:
        for stride in reversed(droppable_strides(self._rungs[-1].model.spec)):
            top, speedup = self._rungs[-1], self._shop.predicted_speedup
            if stride not in droppable_strides(top.model.spec) or self._rungs_left() < 4:
                return
            if speedup(drop_scale(top.model, stride)) > _SAME_SPEED * speedup(top.model):
                without = self._shop.make(top, [DropScale(stride=stride)])
                self._rungs += [without] * (without.findings.cautious_loss < self._bound / 4)

    def _try_smaller(self, top: Candidate) -> Candidate:
        smaller = self._resized(top, self._sizes.pop(0))
        if smaller.loss > 0.6 * self._rung_limit:
            self._sizes.clear()
            return top
        self._rungs.append(smaller)
        return smaller

    def _cautious_aim(self, rungs: Sequence[Candidate], limit: float) -> float:
        """By every rung that lost too much, as one cheap edit can make a fast rung look better than slower ones."""
        over = [rung for rung in rungs if rung.findings.cautious_loss > limit]
        if not over:
            return math.inf
        shown_safe = [rung.speedup for rung in rungs if all(rung.speedup < other.speedup for other in over)]
        return max([min(self._aim(rung, rung.findings.cautious_loss, limit) for rung in over), *shown_safe])

    def _safer(self, top: Candidate, aim: float) -> Candidate | None:
        least = self._shop.head_start  # a veto would cost that too, so a rung must gain as much again
        if aim < least:
            return None
        slower = [
            rung for rung in self._rungs[1:] if max(least, _SAME_SPEED) < rung.speedup < top.speedup / _SAME_SPEED
        ]
        if close := [rung for rung in slower if aim**0.85 < rung.speedup < aim**1.05]:
            return max(close, key=lambda rung: rung.speedup)
        can_wait = self._has_time_for_a_rung() or (not slower and self._left() > 6 * self._overhead)
        if _SAME_SPEED < aim < top.speedup / _SAME_SPEED and can_wait:
            return self._rung(aim)
        return min(slower, key=lambda rung: abs(math.log(rung.speedup / aim)), default=None)

    def _aim(self, known: Candidate, loss: float, limit: float, growth: float = _GROWTH) -> float:
        """The speed-up at which the loss would reach `limit`."""
        if loss < 0.05 * limit:
            return math.inf
        return max(known.speedup, 1.02) ** (limit / loss) ** (1 / growth)

    def _growth_from(self, rung: Candidate) -> float:
        """Towards the nearest rung on the other side of the reach. Until there is one, the search is bold."""
        limit = self._rung_limit
        across = [
            other
            for other in self._rungs
            if (other.loss - limit) * (rung.loss - limit)
            < 0
            < (other.loss - rung.loss) * (other.speedup - rung.speedup)
            and min(other.loss, rung.loss, other.speedup - 1.02, rung.speedup - 1.02) > 0
        ]
        if not across:
            return _GROWTH if rung.loss > limit else _BOLD_GROWTH
        other = min(across, key=lambda other: abs(other.speedup - rung.speedup))
        return min(max(math.log(other.loss / rung.loss) / math.log(math.log(other.speedup, rung.speedup)), 1), 4)

    def _near(self, aim: float) -> Candidate | None:
        near = [rung for rung in self._rungs[1:] if _is_same_speed(rung.speedup, aim)]
        return min(near, key=lambda rung: rung.loss, default=None)

    def _rung(self, aim: float, parent: Candidate | None = None) -> Candidate:
        parent = parent or max((rung for rung in self._rungs if rung.speedup < aim), key=lambda rung: rung.speedup)
        # Only the network shrinks, so it must gain more than the whole does with its decoding.
        gain = (aim / parent.speedup) ** min(parent.findings.network_speedup / parent.findings.speedup, 1.5)
        target = min(max(gain * self._shop.predicted_speedup(parent.model), 1.01), 100)
        passes = [Restructure(speedup=target), Prune(speedup=target, limit=0.98), self._recovery(aim, 4000)]
        # A classifier's last maps are small, so its pruning needs many pictures at any speed.
        loans = (0, 1) if parent.model.spec.task == "classify" else (0.6, 0.4) if aim <= _MILD else ()
        self._rungs.append(self._shop.make(parent, passes, _RUNG * self._budget, loans))
        return self._rungs[-1]

    def _resized(self, parent: Candidate, size: Size) -> Candidate:
        return self._shop.make(
            parent, [Resize(size=size), self._recovery(2 * parent.speedup, 4000)], _RUNG * self._budget
        )

    def _finish(self, candidate: Candidate, seconds: float) -> Candidate:
        passes: list[Pass] = [self._recovery(candidate.speedup), FitHead()]
        is_fitted = candidate.model.spec.task == "classify" and self._whole.labelled
        return self._shop.make(candidate, passes, seconds * (0.9 if is_fitted else 1))

    def _recovery(self, speedup: float, steps: int = 40_000) -> Recover:
        """The more a model has lost, the higher the rate that it needs and can bear."""
        rate = min(0.0075 * math.log(max(speedup, 1.08)), 0.012)
        if self._shop.original.model.spec.task == "classify":
            return Recover(rate=round(0.6 * rate, 5), batch=16, steps=steps)
        return Recover(rate=round(rate, 5), steps=steps)

    @property
    def _overhead(self) -> float:
        return self._shop.tried[-1].findings.overhead if self._shop.tried else 0.0

    def _has_time_for_a_rung(self) -> bool:
        """The winner must still train for as long as the proof did, or it would not win back as much."""
        overhead = max(each.findings.overhead for each in self._shop.tried[-2:])
        return self._left() - 2 * overhead >= (_RUNG + _FALLBACK + _PROOF) * self._budget

    def _rungs_left(self) -> int:
        spent = sum(candidate.findings.seconds for candidate in self._shop.tried)
        fitting = round((_LADDER * self._budget - spent) / (_RUNG * self._budget + self._overhead))
        if self._left() < 3 * self._overhead:
            fitting = 0
        return min(max(fitting, len(self._rungs) == 1), _MOST_RUNGS - len(self._shop.tried))
