"""Running a recipe's passes in order, or taking their results from the cache."""

import time
from collections.abc import Iterator

from compress.errors import ToolError
from compress.model.checking import check_model
from compress.model.graph import GraphError
from compress.model.model import Model
from compress.passes.base import Context
from compress.pipeline.budget import Budget
from compress.pipeline.cache import Stage, StageCache, stage_keys
from compress.pipeline.job import Job
from compress.support.progress import say
from compress.training.views import PicturePool


def run_stages(job: Job, budget: Budget, reserve: float) -> Iterator[Stage]:
    """`reserve` is the time that the run needs after its last pass."""
    cache = StageCache(job.output)
    learnt = set(job.split.learn)
    labelled = [sample for sample in job.dataset.train if isinstance(sample.truth, int) and sample.path in learnt]
    settings = job.seed, budget.seconds, job.threads, [sample.truth for sample in labelled]
    keys = stage_keys(job.original, job.split.learn, job.steps, settings)
    pictures = PicturePool(job.split.learn, job.original.spec, job.dataset.skipped)
    model, resuming = job.original, True
    for index, (step, key) in enumerate(zip(job.steps, keys, strict=True)):
        heading = f"[{index + 1}/{len(job.steps)}] {step.name}"
        stage = cache.get(key) if resuming else None
        if stage:
            budget.charge(stage.seconds)
            say(f"{heading}: {stage.note} (resumed from the earlier run)")
        else:
            resuming = False  # later entries came from another result of this stage
            cache.keep_only(keys[:index])
            shares_left = sum(later.action.time_share for later in job.steps[index:])
            seconds = budget.allot(step.action.time_share, shares_left, reserve)
            started = time.monotonic()
            context = Context(job.original, pictures, job.seed + index, job.threads, seconds, labelled)
            outcome = step.action.apply(model, context)
            _check(outcome.model, step.name)
            stage = Stage(step.name, outcome.model, outcome.note, time.monotonic() - started)
            cache.put(key, stage)
            say(f"{heading}: {stage.note} ({stage.seconds:.0f} s)")
        model = stage.model
        yield stage


def _check(model: Model, step: str) -> None:
    try:
        check_model(model)
    except GraphError as error:
        raise ToolError(f"the {step} pass left a broken model: {error}") from error
