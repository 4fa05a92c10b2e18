"""How much of the budget a run must keep for what follows its last pass."""

import time
from contextlib import suppress

from compress.data.images import read_image
from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.pipeline.job import Job
from compress.pipeline.rows import PHONE_SECONDS, TIMING_SECONDS
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor

_TIMING_OVERHEAD = 0.8  # of starting a model's process and timing its decoding
_TUNING_SECONDS = 7.0
_INT8_SECONDS = 15.0
_INT8_PICTURES = 2500  # runs of the network while its layers are chosen
_PAGE_SECONDS = 5.0
_MOST_SPENT_ON_ROWS = 0.3


class Timetable:
    def __init__(self, job: Job, lossless: ExportedModel, export_seconds: float, budget_seconds: float) -> None:
        picture = _picture_seconds(job, lossless)
        scoring, timing = picture * len(job.split.report), TIMING_SECONDS + _TIMING_OVERHEAD
        finalist = export_seconds + scoring + (job.precision != "fp16") * (_INT8_SECONDS + _INT8_PICTURES * picture)
        rows = (3 + job.allow_resize) * timing + (1 + job.allow_resize) * scoring + 4 * PHONE_SECONDS * job.on_phone
        self.reserve = rows + _PAGE_SECONDS
        if job.steps is None:  # the original is still to be scored, in torch
            self.reserve += 2 * scoring + (1 if job.goal.speedup else 2) * (finalist + _TUNING_SECONDS)
        else:
            self.reserve += finalist
        stages = len(job.steps or ()) * (export_seconds / 2 + scoring + timing)
        self.measures_stages = stages < _MOST_SPENT_ON_ROWS * budget_seconds
        self.reserve += stages * self.measures_stages


def _picture_seconds(job: Job, model: ExportedModel) -> float:
    """To read, run and decode one."""
    predictor, seconds = Predictor(start_runtime(model, job.threads), model.spec), []
    for path in job.sample_pictures[:4]:
        with suppress(InputError):
            started = time.monotonic()
            predictor(read_image(path), EVAL_CONFIDENCE)
            seconds.append(time.monotonic() - started)
    return sum(seconds) / max(len(seconds), 1)
