import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.exporting.helpers import helpers_started
from compress.loaders.ensembles import ensemble_file
from compress.loaders.options import LoadOptions, ModelSource, source_paths
from compress.pipeline.options import DEFAULT_BUDGET, DEFAULT_MAX_DROP, check_max_drop, check_precision
from compress.support.budget import Budget, parse_duration
from compress.support.files import check_output_folder, output_folder


def run(
    model: ModelSource,
    data: str | Path,
    output: str | Path,
    *,
    images: str | Path | None = None,
    recipe: str | Path | None = None,
    max_drop: float | None = None,
    speedup: float | None = None,
    allow_resize: bool = False,
    precision: str = "fp16",
    budget: str | float = DEFAULT_BUDGET,
    device: str = "local",
    threads: int | None = None,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Find the fastest model within `max_drop` points, or the most accurate one at `speedup`, then export and measure.

    `max_drop` is 1 unless `speedup` is given. Returns the report, whose `accepted` says whether the goal was met.
    An ensemble's members share the budget, and their reports are listed in `members`.
    Under torchrun, ranks other than 0 return an empty dict.
    """
    started, seconds, settings = time.monotonic(), parse_duration(budget), LoadOptions(**options)
    bound = DEFAULT_MAX_DROP if max_drop is None and speedup is None else max_drop
    _check_options(bound, speedup, recipe, allow_resize, seed)
    chosen_precision = check_precision(precision)

    def run_one(source: ModelSource, folder: Path, clock: Budget) -> dict[str, Any]:
        check_output_folder(folder, source_paths(source, settings))
        # Imported once the clock runs: torch takes seconds of the budget.
        from compress.pipeline.execute import execute
        from compress.pipeline.job import prepare_job
        from compress.search.ladder import Goal

        job = prepare_job(
            source,
            settings,
            data=Path(data),
            images=None if images is None else Path(images),
            recipe=recipe,
            goal=Goal(bound, speedup),
            allow_resize=allow_resize,
            precision=chosen_precision,
            output=folder,
            device=device,
            threads=threads,
            seed=seed,
        )
        with output_folder(folder) as scratch, helpers_started():
            return execute(job, clock, scratch)

    from compress.training.ranks import lead

    if ensemble := ensemble_file(model):
        return lead(lambda: _run_ensemble(ensemble, Path(output), seconds, run_one)) or {}
    return lead(lambda: run_one(model, Path(output), Budget(seconds, started))) or {}


def _run_ensemble(
    ensemble: Path, output: Path, seconds: float, run_one: Callable[[str, Path, Budget], dict[str, Any]]
) -> dict[str, Any]:
    from compress.formats.ensemble import read_ensemble
    from compress.pipeline.members import run_members

    share = seconds / len(read_ensemble(ensemble).members)
    return run_members(ensemble, output, lambda member, to: run_one(member, to, Budget(share, time.monotonic())))


def _check_options(max_drop: float | None, speedup: float | None, recipe: object, resize: bool, seed: int) -> None:
    if max_drop is not None:
        check_max_drop(max_drop)
    if speedup is not None and not 1 < speedup < math.inf:
        raise InputError(f"--speedup {speedup:g}: must be more than 1")
    if recipe is not None and resize:
        raise InputError("--allow-resize applies to the search; leave out --recipe, or set the size with --imgsz")
    if seed < 0:
        raise InputError(f"--seed {seed}: must be zero or more")
