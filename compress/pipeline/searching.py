"""Setting the search to work on a job."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from compress.data.dataset import Sample
from compress.data.images import read_header
from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.model.spec import Size
from compress.passes.cache import ModelCache
from compress.pipeline.job import Job
from compress.pipeline.judge import Judge
from compress.pipeline.proposal import Proposal, Stage
from compress.search.candidates import Workshop
from compress.search.estimates import Estimator, affordable_pictures, hold_apart
from compress.search.ladder import Ladder
from compress.search.opinions import SecondOpinions
from compress.search.sizes import smaller_sizes
from compress.support.budget import Budget
from compress.support.progress import say

_SIZES_READ = 200


def search(
    job: Job, lossless: ExportedModel, cache: ModelCache, budget: Budget, reserve: float, scratch: Path
) -> Proposal:
    """`reserve` is the time that the run needs afterwards."""
    count, known = affordable_pictures(job.original, budget.seconds), job.known_to_original
    learn, estimates = hold_apart(job.split.learn, known, count, partial(estimator, job, lossless), job.seed)
    context = job.context(learn)
    say(f"Searching: deciding on {len(job.split.learn) - len(learn)} pictures, and learning from {len(learn)} others.")
    workshop = Workshop(context, lossless, estimates, job.device, job.sample_pictures, cache, budget, scratch)
    sizes = smaller_sizes(job.original.spec, _picture_sizes(job)) if job.allow_resize else []
    # Where the last decisions rest on shared pictures, the long trainings can have those held apart too.
    whole = job.context(job.split.learn) if estimates.shared else context
    finalists = Ladder(workshop, job.goal, sizes, whole, lambda: budget.left - reserve).finalists()
    return Proposal(
        {
            role: Stage(
                each.findings.name, each.model, "", each.findings.seconds, workshop.context.paying_forms(each.model)
            )
            for role, each in finalists.items()
        },
        candidates=[(each.model, each.findings) for each in workshop.tried],
        obstacle=None if finalists else "No faster candidate came near the bound",
    )


def estimator(job: Job, original: ExportedModel, pictures: Sequence[Path]) -> Estimator:
    """Of the loss as the report will measure it: against labels, or as plain agreement."""
    if job.class_ids:
        labelled = {sample.path: sample for sample in job.dataset.train}
        samples = [labelled.get(path) or Sample(path) for path in pictures]
        return SecondOpinions(original, samples, job.dataset.skipped, job.seed)
    return Judge(original, [Sample(path) for path in pictures], (), job.dataset.skipped, threads=1)


def _picture_sizes(job: Job) -> list[Size]:
    sizes = []
    for path in job.split.learn[:: max(1, len(job.split.learn) // _SIZES_READ)]:
        with suppress(InputError):  # counted where it is learnt from
            sizes.append(read_header(path)[0])
    return sizes
