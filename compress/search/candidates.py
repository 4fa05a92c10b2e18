"""Making a candidate from another: its passes, then its time on the device and its estimated loss."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path

from compress.devices import Device
from compress.devices.measurement import Measurement
from compress.errors import TargetMissed
from compress.exporting.folder import write_unchecked_ncnn
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_forms import ALL_FORMS, EXACT_FORMS, describe_forms
from compress.model.model import Model
from compress.passes.base import Context, Pass
from compress.passes.cache import ModelCache
from compress.passes.head import FitHead
from compress.passes.recover import Recover
from compress.search.estimates import Estimates, Scores
from compress.support.budget import Budget
from compress.support.documents import Record
from compress.support.progress import say

_Plan = Sequence[tuple[Pass, float]]  # each pass with its loan
_TIMING_SECONDS = 0.5
_MOST_TIMINGS, _MOST_DRIFT = 3, 1.2
_LEAST_SHARE_OF_A_PASS = 0.01  # of the budget


class Findings(Record):
    name: str
    parent: str | None = None
    note: str = ""
    seconds: float = 0.0  # that it took to make and assess
    overhead: float = 0.0  # the part of those not spent on recovery
    speedup: float = 1.0  # measured beside the original, decoding counted
    network_speedup: float = 1.0
    latency_ms: float = 0.0
    predicted_ms: float = 0.0  # from the layer table and the parent's measurement
    agreement: Scores
    estimated_loss: float = 0.0  # points
    cautious_loss: float = 0.0  # on the pictures held apart, also if the original has learnt them


@dataclass(frozen=True, eq=False)
class Candidate:
    model: Model
    findings: Findings
    speedup: float = 1.0  # over the start: what changing the network has gained, which is what its loss depends on
    table_ms: float = 0.0  # from the layer table alone

    @property
    def loss(self) -> float:
        return self.findings.estimated_loss


@dataclass
class Workshop:
    context: Context
    lossless: ExportedModel
    estimates: Estimates
    device: Device
    pictures: Sequence[Path]  # for timing the decoding
    cache: ModelCache
    budget: Budget
    scratch: Path

    def __post_init__(self) -> None:
        self._original_ms = self.context.predicted_ms(self.context.original)
        self.original = Candidate(self.context.original, Findings(name="original", agreement={}), 1, self._original_ms)
        self.head_start = 1.0  # the speed-up of the start
        self.tried: list[Candidate] = []

    def start(self, most_loss: float) -> Candidate:
        """The unchanged network, in the quicker forms that it can bear. All later candidates get the same."""
        for forms in (ALL_FORMS, EXACT_FORMS):
            self.context = replace(self.context, latency=self.context.latency.allowing(forms))
            if paying := self.context.paying_forms(self.original.model):
                made = self.make(self.original, [])
                if made.findings.cautious_loss <= most_loss or paying <= EXACT_FORMS:
                    self.head_start = made.findings.speedup
                    return replace(made, model=self.original.model)
        return self.original

    def learn_from(self, other: Context) -> None:
        self.context = replace(self.context, pictures=other.pictures, labelled=other.labelled)

    def make(
        self, parent: Candidate, passes: Sequence[Pass], seconds: float = 0.0, loans: Sequence[float] = ()
    ) -> Candidate:
        """`seconds` is for recovery. `loans` are the shares of it that the first passes may use instead."""
        name = str(len(self.tried) + 1)
        key = self.cache.key(parent.model, passes, name, len(self.context.pictures.paths))
        if cached := self.cache.get(key):
            model, findings = cached[0], Findings(**cached[1])
            self.budget.charge(findings.seconds)
        else:
            plan = list(zip(passes, chain(loans, repeat(0.0)), strict=False))
            model, findings = self._make(name, parent, plan, seconds)
            self.cache.put(key, model, findings.model_dump())
        # Training changes no layer's time, so a new timing would only add its noise to the decisions.
        is_reshaped = not all(isinstance(step, Recover | FitHead) for step in passes)
        speedup = findings.speedup / self.head_start if is_reshaped else parent.speedup
        self.tried.append(made := Candidate(model, findings, speedup, self.context.predicted_ms(model)))
        when = "resumed from the earlier run" if cached else f"{findings.seconds:.0f} s"
        say(f"[{name}] {findings.speedup:.2f}x, about {0 - made.loss:+.1f} points: {findings.note} ({when})")
        return made

    @property
    def label_credit(self) -> float:
        return self.estimates.held_apart.label_credit

    def predicted_speedup(self, model: Model) -> float:
        return self.context.predicted_ms(self.original.model) / self.context.predicted_ms(model)

    def _make(self, name: str, parent: Candidate, passes: _Plan, seconds: float) -> tuple[Model, Findings]:
        started = time.monotonic()
        model, note, recovering = self._apply(passes, parent.model, seconds)
        gain = parent.table_ms / self.context.predicted_ms(model)
        forms = self.context.paying_forms(model)
        file = write_unchecked_ncnn(model, self.scratch, forms)
        before, after = self._measure(file)
        agreement, estimated, cautious = self.estimates.of(file)
        findings = Findings(
            name=name,
            parent=parent.findings.name,
            note=note if passes else describe_forms(forms),
            seconds=time.monotonic() - started,
            overhead=time.monotonic() - started - recovering,
            speedup=after.speedup_over(before),
            network_speedup=before.latency_ms / after.latency_ms,
            latency_ms=after.latency_ms,
            predicted_ms=before.latency_ms / (parent.findings.network_speedup * gain),
            agreement=agreement,
            estimated_loss=estimated,
            cautious_loss=cautious,
        )
        return model, findings

    def _measure(self, file: ExportedModel) -> list[Measurement]:
        """Beside the original, and again if that was much slower than before: other work slows the two unequally."""
        tries = []
        for _ in range(_MOST_TIMINGS):
            tries.append(self.device.measure([self.lossless, file], _TIMING_SECONDS, self.pictures))
            if tries[-1][0].latency_ms <= _MOST_DRIFT * self._original_ms:
                break
        calmest = min(tries, key=lambda pair: pair[0].latency_ms)
        self._original_ms = calmest[0].latency_ms
        return calmest

    def _apply(self, passes: _Plan, model: Model, seconds: float) -> tuple[Model, str, float]:
        """Also a note on what changed, and how much of `seconds` was used."""
        own, used, notes = max(seconds / 4, _LEAST_SHARE_OF_A_PASS * self.budget.seconds), 0.0, []
        for step, loan in passes:
            allowed = max(seconds - used, 0.5) if isinstance(step, Recover) else own + seconds * loan
            context, begun = (
                replace(self.context, seed=self.context.seed + len(self.tried), seconds=allowed),
                time.monotonic(),
            )
            with suppress(TargetMissed):  # nothing is left to prune, which the measurement will show
                outcome = step.apply_and_check(model, context)
                notes += [outcome.note.partition(";")[0]] * (outcome.model is not model)
                model = outcome.model
            taken = time.monotonic() - begun
            used += taken if isinstance(step, Recover) else min(max(taken - own, 0), seconds * loan)
        return model, ", ".join(notes) or "unchanged", used
