"""A finalist's files: exported, checked, tuned to the device and, if asked, in INT8."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from compress.exporting.algorithms import tune_algorithms
from compress.exporting.folder import Export, write_export
from compress.exporting.int8.calibration import spread
from compress.formats.exported import MANIFEST_FILE, ExportedModel
from compress.formats.manifest import read_manifest
from compress.formats.ncnn_forms import describe_forms
from compress.model.model import Model
from compress.pipeline.job import Job
from compress.pipeline.precision import apply_precision
from compress.pipeline.searching import estimator

_DECIDING_PICTURES = 100
_INT8_SHARE = 0.4  # of the bound


@dataclass(frozen=True)
class Finished:
    folder: Path
    export: Export
    note: str

    @property
    def precision(self) -> str:
        return read_manifest(self.folder / MANIFEST_FILE).precision


def finish(job: Job, model: Model, forms: Collection[str], lossless: ExportedModel, folder: Path) -> Finished:
    export = write_export(model, folder, job.sample_pictures, forms)
    note = read_manifest(folder / MANIFEST_FILE).precision.upper()
    if job.precision != "fp16":
        pictures: Sequence[Path] = [job.split.learn[i] for i in spread(len(job.split.learn), _DECIDING_PICTURES)]
        judge = estimator(job, lossless, pictures)

        def loss(file: ExportedModel) -> float:
            return max(judge.points_lost(judge.score(file)).values())

        allowed = loss(export.ncnn) + _INT8_SHARE * (1 if job.goal.max_drop is None else job.goal.max_drop)
        note = apply_precision(folder, job.precision, job.split.learn, job.device, lambda file: loss(file) <= allowed)
    if forms:
        note += f", {describe_forms(forms)}"
    if job.steps is None and "INT8 in" not in note and (tuned := tune_algorithms(export.ncnn, job.device)):
        note += f", {tuned} layers tuned"
    return Finished(folder, export, note)
