from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.formats.exported import MANIFEST_FILE, MODEL_FILE
from compress.loaders.options import LoadOptions, ModelSource, source_paths
from compress.model.file import save_model
from compress.support.files import WORK_FOLDER, check_output_folder, output_folder
from compress.support.progress import say
from compress.training.anchors import Anchored, anchor_sizes, sweep
from compress.training.curves import write_anchor_plot, write_curves
from compress.training.job import TrainingJob, prepare_job
from compress.training.ranks import lead, on_every_rank
from compress.training.recipe import RecipeSource, read_recipe
from compress.training.state import read_state
from compress.training.supervised import fit


def train(
    model: ModelSource,
    data: str | Path,
    output: str | Path,
    *,
    recipe: RecipeSource = None,
    epochs: int | None = None,
    batch: int | None = None,
    start_from: ModelSource | None = None,
    restart: bool = False,
    threads: int | None = None,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Train on the data's labels and write `output`/model.safetensors. The same call resumes an interrupted run.

    `recipe` is a name, a YAML file or a mapping of settings. Returns what `evaluate` gives for the trained model, with
    its path as `model` and the epochs as `history`. Under torchrun, ranks other than 0 return an empty dict.
    """

    def work() -> dict[str, Any]:
        if seed < 0:
            raise InputError(f"--seed {seed}: must be zero or more")
        if threads is not None and threads < 1:
            raise InputError(f"--threads {threads}: must be one or more")
        folder, settings = Path(output), LoadOptions(**options)
        sources = [model] if start_from is None else [model, start_from]
        check_output_folder(folder, [Path(data), *(path for each in sources for path in source_paths(each, settings))])
        if (folder / MANIFEST_FILE).exists():
            raise InputError(f"{folder}: holds an exported model; choose another folder with -o")
        chosen = read_recipe(recipe, epochs=epochs, batch=batch)
        job = prepare_job(model, settings, Path(data), chosen, start_from, seed)
        with output_folder(folder):
            return _train_into(folder, job, restart, threads)

    return lead(work) or {}


def _train_into(folder: Path, job: TrainingJob, restart: bool, threads: int | None) -> dict[str, Any]:
    state_path = folder / WORK_FOLDER / "training.safetensors"
    resumed = read_state(state_path, job.inputs) if state_path.exists() and not restart else None
    if resumed:
        say(f"Resuming after epoch {len(resumed.history)} of {job.recipe.epochs}.")
    if job.set_aside:
        say(f"The data has one split; {len(job.report)} of its pictures are set aside to report on.")
    if isinstance(head := job.model.spec.head, Anchored):
        write_anchor_plot(sweep(job.box_sizes, job.seed), job.box_sizes, anchor_sizes(head), folder)
    trained = on_every_rank(fit, job, resumed, folder, state_path, threads)
    assert trained is not None
    save_model(trained.model, folder / MODEL_FILE)
    write_curves(trained.history, folder)
    for line in job.skipped.lines():
        say(line)
    return {
        **trained.accuracy.metrics,
        "per_class": trained.accuracy.per_class,
        "images": job.skipped.count_kept(job.report),
        "skipped": job.skipped.counts(),
        "model": str(folder / MODEL_FILE),
        "recipe": job.recipe.model_dump(),
        "history": [epoch.model_dump() for epoch in trained.history],
        "images_per_second": sum(e.pictures for e in trained.history) / sum(e.seconds for e in trained.history),
    }
