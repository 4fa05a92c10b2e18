"""`export --precision`: INT8 is chosen on the learning pictures, and the reported ones may only veto it."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from compress.data.dataset import Dataset, Sample
from compress.data.splits import split_for_run
from compress.devices import Device
from compress.errors import InputError
from compress.exporting.int8.calibration import spread
from compress.exporting.int8.sensitivity import output_error
from compress.formats.exported import MANIFEST_FILE, PARAM_FILE, ExportedModel
from compress.formats.manifest import read_manifest
from compress.loaders.ncnn_files import open_ncnn
from compress.model.model import Model
from compress.pipeline.job import usable_labels
from compress.pipeline.judge import Judge
from compress.pipeline.options import Precision
from compress.pipeline.precision import apply_precision
from compress.runtimes import default_threads
from compress.support.progress import say

_MOST_DECIDING = 300
_SPLIT_SEED = 0


@dataclass(frozen=True)
class Outcome:
    kept: Path  # the scratch folder to publish
    rejected: Path | None
    facts: dict[str, Any]


class Int8Export:
    def __init__(self, original: Model, name: str, dataset: Dataset, max_drop: float, device: Device) -> None:
        """Finds every fault of the data before any file is written."""
        if len(original.graphs) > 1:
            raise InputError(f"{name}: has {len(original.graphs)} networks, and INT8 takes models of one")
        self._original, self._max_drop, self._device = original, max_drop, device
        self._dataset, self._class_ids = usable_labels(dataset, original.spec, name)
        self._split = split_for_run(self._dataset, [], _SPLIT_SEED)
        learn = set(self._split.learn)
        samples = [sample for sample in self._dataset.train if sample.path in learn]
        self._deciding = [samples[index] for index in spread(len(samples), _MOST_DECIDING)]

    def choose(self, lossless: Path, precision: Precision) -> Outcome:
        """Works on copies of the export in `lossless`."""
        deciding = self._judge(self._deciding)
        reporting = self._judge(self._split.report)
        candidates: list[dict[str, Any]] = []

        def attempt(name: str, acceptable: Callable[[ExportedModel], bool]) -> Path:
            folder = _copy(lossless, name)
            note = apply_precision(folder, precision, self._split.learn, self._device, acceptable)
            candidates.append(_facts(folder, note, reporting))
            return folder

        def is_within_bound() -> bool:
            return max(candidates[-1]["points_lost"].values()) <= self._max_drop

        say("Choosing the layers for INT8")
        folder = attempt("first", lambda model: _points_lost(deciding, model) <= self._max_drop)
        rejected = None
        if _is_int8(folder) and not is_within_bound():
            # One safer try, by a rule that owes nothing to the reported pictures.
            say("That loses too much on the reported pictures; leaving more layers in float")
            error = partial(output_error, _network(lossless), pictures=self._split.learn, threads=default_threads())
            allowed, rejected = error(_network(folder)) / 2, folder
            folder = attempt("safer", lambda model: error(model) <= allowed)
            if _is_int8(folder) and not is_within_bound():
                folder, rejected = lossless, folder
                candidates.append(_facts(lossless, "lossless", reporting))

        facts = {
            **candidates[-1],
            # With "auto", finding that INT8 does not pay is an answer too.
            "accepted": _is_int8(folder) or (precision == "auto" and not rejected),
            "max_drop": self._max_drop,
            "original_accuracy": reporting.original.scores,
            "candidates": candidates,
            "data": {
                "source": str(self._dataset.source),
                "decided_on": self._dataset.skipped.count_kept(self._deciding),
                "reported_on": self._dataset.skipped.count_kept(self._split.report),
                "set_aside": self._split.set_aside,
                "measured_against": "labels" if reporting.uses_labels else "original",
                "skipped": self._dataset.skipped.counts(),
            },
            "environment": self._device.environment(),
        }
        return Outcome(folder, None if facts["accepted"] else rejected, facts)

    def _judge(self, samples: Sequence[Sample]) -> Judge:
        return Judge(self._original, samples, self._class_ids, self._dataset.skipped, default_threads())


def _facts(folder: Path, note: str, judge: Judge) -> dict[str, Any]:
    network = _network(folder)
    scores = judge.score(network)
    return {
        "precision": read_manifest(folder / MANIFEST_FILE).precision,
        "note": note,
        "size_mb": network.size_mb,
        "accuracy": scores,
        "points_lost": judge.points_lost(scores),
    }


def _points_lost(judge: Judge, model: ExportedModel) -> float:
    return max(judge.points_lost(judge.score(model)).values())


def _network(folder: Path) -> ExportedModel:
    return open_ncnn(folder / PARAM_FILE, None)


def _is_int8(folder: Path) -> bool:
    return read_manifest(folder / MANIFEST_FILE).precision == "int8"


def _copy(folder: Path, name: str) -> Path:
    (folder / name).mkdir()
    for path in filter(Path.is_file, folder.iterdir()):
        shutil.copy(path, folder / name)
    return folder / name
