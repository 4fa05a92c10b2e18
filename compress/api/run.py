import math
import time
from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.loaders.options import LoadOptions, ModelSource, source_paths
from compress.pipeline.budget import Budget, parse_duration
from compress.support.files import check_output_folder, output_folder

DEFAULT_BUDGET = "14m"


def run(
    model: ModelSource,
    data: str | Path,
    output: str | Path,
    *,
    images: str | Path | None = None,
    recipe: str | Path | None = None,
    max_drop: float = 1.0,
    budget: str | float = DEFAULT_BUDGET,
    device: str = "local",
    threads: int | None = None,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Compress, export and measure. Returns the report, whose `accepted` says whether `max_drop` was met."""
    clock = Budget(parse_duration(budget), time.monotonic())
    if not 0 <= max_drop < math.inf:
        raise InputError(f"--max-drop {max_drop}: must be zero or more points")
    if seed < 0:
        raise InputError(f"--seed {seed}: must be zero or more")
    folder, settings = Path(output), LoadOptions(**options)
    check_output_folder(folder, source_paths(model, settings))

    # Imported once the clock runs: torch takes seconds of the budget.
    from compress.pipeline.execute import execute
    from compress.pipeline.job import prepare_job

    job = prepare_job(
        model,
        settings,
        data=Path(data),
        images=None if images is None else Path(images),
        recipe=recipe,
        output=folder,
        max_drop=max_drop,
        device=device,
        threads=threads,
        seed=seed,
    )
    with output_folder(folder) as scratch:
        return execute(job, clock, scratch)
