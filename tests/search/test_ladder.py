"""The search's decisions, in a made-up world where the best answer is known."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compress.model.spec import LogitsHead, Spec
from compress.passes.prune import Prune
from compress.search.candidates import Candidate, Findings
from compress.search.ladder import Goal, Ladder
from compress.search.sizes import Resize

SPEC = Spec(classes=("a", "b"), input_size=(100, 100), size_multiple=1, head=LogitsHead())
WHOLE = SimpleNamespace(labelled=())


@dataclass(frozen=True)
class Shape:
    pruned: float = 1.0
    spec: Spec = SPEC

    @property
    def shrunk(self):
        return 100**2 / math.prod(self.spec.input_size)


class World:
    """After long training, one point is lost at a speed-up of `knee`; after a brief one, `brief` times that."""

    def __init__(self, knee, seconds=1800, floor=50, resize_cost=0.0, label_credit=0.0, brief=2, head_start=1.0):
        self.knee, self.floor, self.resize_cost, self.label_credit = knee, floor, resize_cost, label_credit
        self.budget, self.tried, self.brief = SimpleNamespace(seconds=seconds), [], brief
        findings = Findings(name="original", agreement={}, speedup=head_start, network_speedup=head_start)
        self.original, self.head_start = Candidate(Shape(), findings), head_start

    def start(self, most_loss):
        return self.original

    def learn_from(self, other):
        pass

    def predicted_speedup(self, model):
        return model.pruned * model.shrunk

    def loss_at(self, speedup):
        return (math.log(speedup) / math.log(self.knee)) ** 3

    def make(self, parent, passes, seconds=0.0, loans=()):
        model = parent.model
        for step in passes:
            if isinstance(step, Prune):
                model = replace(model, pruned=min(step.speedup / model.shrunk, self.floor))
            if isinstance(step, Resize):
                model = replace(model, spec=SPEC.resized(step.size, ""))
        loss = self.loss_at(model.pruned) + self.resize_cost * (model.shrunk - 1)
        loss *= self.brief if seconds < 0.05 * self.budget.seconds else 1
        speedup = self.predicted_speedup(model) * self.head_start
        figures = {"speedup": speedup, "network_speedup": speedup, "estimated_loss": loss, "cautious_loss": loss}
        name, spent = str(len(self.tried) + 1), max(seconds, 0) + 15
        findings = Findings(name=name, parent=parent.findings.name, seconds=spent, overhead=15, agreement={}, **figures)
        self.tried.append(Candidate(model, findings, self.predicted_speedup(model)))
        return self.tried[-1]

    def left(self):
        return self.budget.seconds - sum(each.findings.seconds for each in self.tried)

    def search(self, max_drop=1.0, speedup=None, sizes=()):
        return Ladder(self, Goal(max_drop, speedup), sizes, WHOLE, self.left).finalists()


@given(knee=st.floats(1.2, 8))
def test_the_winner_is_near_the_bound_the_fallback_is_safer_and_the_budget_holds(knee):
    world = World(knee)
    found = world.search()
    assert 0.6 < found["winner"].loss < 1.7
    assert found["fallback"].speedup > 1 and found["fallback"].loss < 0.65 * found["winner"].loss
    assert world.left() == pytest.approx(0, abs=1)


@given(knee=st.floats(1.3, 8), brief=st.floats(1, 2))
def test_the_fallback_is_within_the_bound_however_little_training_wins_back(knee, brief):
    found = World(knee, brief=brief).search()
    assert found["fallback"].loss < 0.9 and found["winner"].loss < 1.7


@given(seconds=st.floats(100, 600))
def test_a_short_budget_still_gives_a_winner_in_time(seconds):
    world = World(3, seconds)
    assert world.search()["winner"].speedup > 1.4
    assert world.left() > -1


@given(knee=st.floats(1.5, 8), seconds=st.floats(700, 3000))
def test_steps_up_and_a_new_fallback_leave_the_winner_its_training(knee, seconds):
    world = World(knee, seconds, label_credit=1.5)
    assert world.search()["winner"].findings.seconds > 0.14 * seconds


def test_a_larger_bound_gives_a_faster_model():
    speeds = [World(2).search(max_drop)["winner"].speedup for max_drop in (0.3, 1, 4)]
    assert speeds == sorted(speeds) and speeds[2] > 1.5 * speeds[0]


def test_what_labels_may_win_back_makes_the_winner_bolder_but_the_fallback_does_not_count_on_it():
    plain, bold = World(3).search(), World(3, label_credit=1.5).search()
    assert bold["winner"].speedup > 1.2 * plain["winner"].speedup
    assert bold["fallback"].loss < 1.1


def test_an_edit_that_gains_much_at_no_loss_misleads_neither_finalist():
    class WithAFreeEdit(World):
        def loss_at(self, speedup):
            return super().loss_at(speedup if speedup < 2.9 else max(speedup / 3, 2.9))

    found = WithAFreeEdit(2.6, label_credit=1.5).search()
    assert found["winner"].speedup > 6 and found["winner"].loss < 2.8 and found["fallback"].loss < 1.3


def test_a_cliff_does_not_push_the_fallback_below_rungs_that_lost_little():
    class WithACliff(World):
        def loss_at(self, speedup):
            return 0.1 if speedup < 5 else 5

    found = WithACliff(0).search()
    assert 2.6 < found["fallback"].speedup < found["winner"].speedup < 5


def test_a_model_with_nothing_to_spare_gives_no_finalist_and_wastes_no_time():
    world = World(1.005)
    assert world.search() == {}
    assert world.left() > 0.7 * world.budget.seconds


@pytest.mark.parametrize(("knee", "unchanged"), [(1.005, "winner"), (1.15, "fallback"), (4, None)])
def test_the_unchanged_network_in_quicker_forms_stands_in_where_a_change_gains_too_little(knee, unchanged):
    world = World(knee, head_start=1.5)
    found = world.search()
    assert [role for role, each in found.items() if each is world.original] == [unchanged] * bool(unchanged)
    assert found["winner"].findings.speedup > 0.9 * 1.5 * knee


def test_a_winner_that_ends_far_beyond_the_bound_gives_way_to_the_start():
    class Worsening(World):
        def loss_at(self, speedup):
            return 1.5 if len(self.tried) < 2 else 6

    world = Worsening(0, brief=1, head_start=1.5)
    assert world.search() == {"winner": world.original}


@given(speedup=st.floats(1.05, 6))
def test_a_speed_up_counts_the_head_start(speedup):
    found = World(2, head_start=1.5).search(None, speedup)
    assert list(found) == ["winner"] and speedup < found["winner"].findings.speedup < max(1.1 * speedup, 1.51)


@pytest.mark.parametrize("goal", [{"max_drop": 100}, {"max_drop": None, "speedup": 40}])
def test_the_search_ends_where_nothing_is_left_to_prune(goal):
    world = World(2, floor=2.5)
    assert world.search(**goal)["winner"].speedup == 2.5
    assert len(world.tried) < 9


@given(speedup=st.floats(1.05, 12), seconds=st.floats(100, 3000))
def test_a_speed_up_is_met_with_little_to_spare(speedup, seconds):
    found = World(2, seconds).search(None, speedup)
    assert list(found) == ["winner"] and speedup < found["winner"].speedup < 1.1 * speedup


@pytest.mark.parametrize(("resize_cost", "side"), [(0.02, 60), (10, 100)])
def test_a_smaller_input_is_taken_only_where_it_costs_little(resize_cost, side):
    winner = World(3, resize_cost=resize_cost).search(sizes=[(80, 80), (60, 60)])["winner"]
    assert winner.model.spec.input_size == (side, side)
