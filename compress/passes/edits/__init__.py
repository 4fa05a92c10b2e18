"""Changing a network's structure wherever that buys time more cheaply than pruning would."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from compress.model.model import Model
from compress.model.network import Network, infer_shapes
from compress.passes.base import Context, Outcome, Pass
from compress.passes.calibration import calibrate
from compress.passes.coupling import find_coupling
from compress.passes.edits.harm import estimate_harms, is_affordable
from compress.passes.edits.levers import LEVERS, Lever
from compress.passes.edits.trial import Trial, make_together, try_edit
from compress.passes.prune import weight_ms
from compress.passes.refit import refit
from compress.passes.selection import Selection
from compress.passes.split_slices import split_sliced_convs

# The estimate sees only the next layers, and training makes up for lost structure less well than for lost channels.
_HARM_FACTOR = 2.0
_STEM_HARM_FACTOR = 0.5  # every later layer helps to make up for a new stem


class _Offer(NamedTuple):
    trial: Trial
    saving: float
    harm: float


class Restructure(Pass):
    """Makes the edits that belong to the cheapest way to `speedup`. A `prune` to the same speed does the rest."""

    speedup: Annotated[float, Field(gt=1, le=100)]
    levers: tuple[Lever, ...] = tuple(LEVERS)

    def apply(self, model: Model, context: Context) -> Outcome:
        working = model.with_graph(split_sliced_convs(model.graph))
        graph, latency = working.graph, context.latency
        shapes, network = infer_shapes(graph, model.spec.input_size), Network(graph)
        tried = (try_edit(edit, network, shapes) for lever in self.levers for edit in LEVERS[lever](graph, shapes))
        trials = [trial for trial in tried if trial and is_affordable(trial, graph)]
        latency.prepare((node, trial.shapes) for trial in trials for node in (*trial.changed, *trial.frontier))
        present = latency.graph_ms(graph, shapes)
        savings = {t: saving for t in trials if (saving := present - latency.graph_ms(t.graph, t.shapes)) > 0}
        if not savings:
            return Outcome(model, "no edit saves time")
        calibration = calibrate(working, context)
        harms = estimate_harms(list(savings), working, calibration)
        offers = [
            _Offer(trial, saving, harm * (_STEM_HARM_FACTOR if trial.edit.lever == "stem" else _HARM_FACTOR))
            for (trial, saving), harm in zip(savings.items(), harms, strict=True)
        ]

        # The price of a millisecond rises until pruning and the edits that pay at that price reach the speed.
        pruning = Selection(graph, shapes, find_coupling(graph, shapes), calibration, latency, weight_ms(context))
        target = context.predicted_ms(context.original) / self.speedup
        chosen: list[_Offer] = []
        prices = sorted((offer.harm / offer.saving for offer in offers), reverse=True)
        while pruning.ms - sum(offer.saving for offer in chosen) > target:
            if prices and prices[-1] < pruning.next_price():
                price = prices.pop()
            elif pruning.remove_cheapest():
                price = pruning.price
            else:
                break
            chosen = _paying(offers, max(price, pruning.price))
        if not chosen:
            return Outcome(model, "no edit pays")
        edited, targets = make_together([offer.trial for offer in chosen], working, calibration)
        edited = refit(edited, working, calibration, targets)
        counts = Counter(offer.trial.edit.lever for offer in chosen)
        return Outcome(model.with_graph(edited), ", ".join(f"{lever} x{count}" for lever, count in counts.items()))


def _paying(offers: Sequence[_Offer], price: float) -> list[_Offer]:
    """Of edits that get in each other's way, the one that gains most."""
    chosen: list[_Offer] = []
    touched: set[str] = set()
    paying = (offer for offer in offers if offer.harm / offer.saving <= price)
    for offer in sorted(paying, key=lambda offer: offer.harm - price * offer.saving):
        if touched.isdisjoint(offer.trial.touched):
            chosen.append(offer)
            touched |= offer.trial.touched
    return chosen
