"""A model that the search has tried, and how one is exported, timed and scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compress.devices import Device
from compress.exporting.folder import write_export
from compress.formats.exported import ExportedModel
from compress.model.model import Model
from compress.search.opinions import Scores, SecondOpinions
from compress.support.documents import Record

_TIMING_SECONDS = 0.5


class Findings(Record):
    name: str
    note: str
    seconds: float  # that it took to make and assess
    speedup: float  # measured beside the original, decoding counted
    network_speedup: float
    predicted_speedup: float  # of the network, before it was measured
    agreement: Scores  # with the original's second opinions, on the pictures held apart
    cautious_loss: float  # points, on those pictures
    hopeful_loss: float  # on pictures that it has learnt from, if the original has too; otherwise the same


@dataclass(frozen=True, eq=False)
class Candidate:
    model: Model
    findings: Findings


@dataclass(frozen=True)
class Assessor:
    original: ExportedModel
    held_apart: SecondOpinions
    shared: SecondOpinions | None  # on pictures that the original has been trained on, as the candidates are
    device: Device
    pictures: Sequence[Path]  # for timing the decoding
    scratch: Path

    def export(self, model: Model) -> ExportedModel:
        folder = self.scratch / "trial"
        folder.mkdir(exist_ok=True)
        return write_export(model, folder).ncnn

    def speedups(self, file: ExportedModel) -> tuple[float, float]:
        """With decoding, and of the network alone."""
        before, after = self.device.measure([self.original, file], _TIMING_SECONDS, self.pictures)
        return after.speedup_over(before), before.latency_ms / after.latency_ms

    def losses(self, file: ExportedModel) -> tuple[Scores, float, float]:
        agreement = self.held_apart.score(file)
        cautious = self.held_apart.points_lost(agreement)
        return agreement, cautious, min(cautious, self.hopeful_loss(file)) if self.shared else cautious

    def hopeful_loss(self, file: ExportedModel) -> float:
        opinions = self.shared or self.held_apart
        return opinions.points_lost(opinions.score(file))
