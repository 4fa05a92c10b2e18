"""The rows of a run's report: its stages, each scored and timed, and its candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from compress.devices.local import LocalDevice
from compress.exporting.folder import write_unchecked_ncnn
from compress.formats.exported import ExportedModel
from compress.model.counting import count_model
from compress.model.model import Model
from compress.model.spec import format_size
from compress.pipeline.finishing import Finished
from compress.pipeline.job import Job
from compress.pipeline.judge import Examination, Judge
from compress.pipeline.proposal import Stage
from compress.report.efficiency import Row, efficiency_row
from compress.runtimes import runtime_name
from compress.runtimes.counting import count
from compress.search.candidates import Findings
from compress.search.sizes import at_size
from compress.support.files import new_folder

TIMING_SECONDS = 0.6
PHONE_SECONDS = 3.0
_ON_THE_PHONE = ("original", "resized", "ncnn")


class Rows:
    def __init__(self, job: Job, judge: Judge, lossless: ExportedModel, scratch: Path) -> None:
        self._job, self._judge, self._scratch = job, judge, scratch
        self.facts: list[Row] = []
        self._timed: list[tuple[Row, ExportedModel]] = []
        self._add({"stage": "original", "note": "unchanged", "accuracy": judge.original.scores}, lossless)

    def add_stages(self, stages: Sequence[Stage], measured: bool) -> None:
        for stage in stages:
            row = {"stage": stage.name, "note": stage.note, "seconds": stage.seconds}
            self._add({**row, **asdict(count_model(stage.model))}, self._export(stage.model) if measured else None)

    def add_result(self, files: Finished, examination: Examination) -> None:
        if (size := files.export.ncnn.spec.input_size) != self._job.original.spec.input_size:
            note = f"the original at {format_size(size)}"
            self._add({"stage": "resized", "note": note}, self._export(at_size(self._job.original, size)))
        self._add({"stage": "onnx", "note": "simplified"}, files.export.onnx)
        self._add({"stage": "ncnn", "note": files.note, "accuracy": examination.scores}, files.export.ncnn)

    def measure(self) -> dict[str, Any]:
        """Fill in the rows' efficiency, all timed in turns. Returns the environments."""
        job = self._job
        devices = {"environment": LocalDevice(job.threads), **({"phone": job.device} if job.on_phone else {})}
        for name, device in devices.items():
            on_phone = name == "phone"
            timed = [(row, file) for row, file in self._timed if not on_phone or row["stage"] in _ON_THE_PHONE]
            seconds = PHONE_SECONDS if on_phone else TIMING_SECONDS
            measurements = device.measure([file for _, file in timed], seconds, job.sample_pictures)
            for (row, file), measurement in zip(timed, measurements, strict=True):
                figures = {"runtime": runtime_name(file), **efficiency_row(count(file), measurement)}
                figures["speedup"] = measurement.speedup_over(measurements[0])
                row.update({"phone": figures} if on_phone else figures)
        return {name: device.environment() for name, device in devices.items()}

    def _add(self, row: Row, file: ExportedModel | None) -> None:
        self.facts.append(row)
        if file:
            self._timed.append((row, file))
            row["accuracy"] = row.get("accuracy") or self._judge.score(file)

    def _export(self, model: Model) -> ExportedModel:
        return write_unchecked_ncnn(model, new_folder(self._scratch / f"row{len(self.facts)}"))


def candidate_rows(candidates: Sequence[tuple[Model, Findings]], verdicts: Mapping[str, Row]) -> list[Row]:
    """`verdicts` has the finalists' figures on the reported pictures, by name."""
    return [
        {
            **findings.model_dump(exclude={"overhead", "network_speedup"}),
            **asdict(count_model(model)),
            "input": list(model.spec.input_size),
            **verdicts.get(findings.name, dict.fromkeys(("role", "accuracy", "points_lost", "interval"))),
        }
        for model, findings in candidates
    ]
