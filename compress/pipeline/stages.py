"""Running a recipe's passes in order, or taking their results from the cache."""

import time
from collections.abc import Sequence
from dataclasses import replace

from compress.errors import TargetMissed
from compress.passes.cache import ModelCache
from compress.pipeline.job import Job
from compress.pipeline.proposal import Proposal, Stage
from compress.pipeline.recipe import Step
from compress.support.budget import Budget
from compress.support.progress import say


def follow_recipe(job: Job, steps: Sequence[Step], cache: ModelCache, budget: Budget, reserve: float) -> Proposal:
    """`reserve` is the time that the run needs after its last pass."""
    context, model, stages = job.context(job.split.learn), job.original, list[Stage]()
    for index, step in enumerate(steps):
        heading, key = f"[{index + 1}/{len(steps)}] {step.name}", cache.key(model, [step.action], index)
        if cached := cache.get(key):
            stage = Stage(step.name, cached[0], **cached[1])
            budget.charge(stage.seconds)
            say(f"{heading}: {stage.note} (resumed from the earlier run)")
        else:
            shares_left = sum(later.action.time_share for later in steps[index:])
            seconds, started = budget.allot(step.action.time_share, shares_left, reserve), time.monotonic()
            try:
                outcome = step.action.apply_and_check(model, replace(context, seed=job.seed + index, seconds=seconds))
            except TargetMissed as miss:
                return Proposal({}, stages, obstacle=f"{miss}. Ask for a lower speedup in the recipe")
            stage = Stage(step.name, outcome.model, outcome.note, time.monotonic() - started)
            cache.put(key, stage.model, {"note": stage.note, "seconds": stage.seconds})
            say(f"{heading}: {stage.note} ({stage.seconds:.0f} s)")
        model = stage.model
        stages.append(stage)
    return Proposal({"winner": stages[-1]}, stages)
