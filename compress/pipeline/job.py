"""Everything that a run was asked to do, checked and ready."""

from dataclasses import dataclass
from pathlib import Path

from compress.data import open_dataset, open_pictures
from compress.data.dataset import Dataset
from compress.data.splits import Split, split_for_run
from compress.devices import LOCAL, Device, open_device
from compress.errors import InputError
from compress.loaders import load_model, model_label
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.fusing import fuse
from compress.model.model import Model
from compress.model.spec import Spec
from compress.pipeline.recipe import Step, find_recipe, read_recipe, shipped_recipes
from compress.runtimes import default_threads
from compress.support.progress import say
from compress.tasks.fitting import fit_labels


@dataclass(frozen=True)
class Job:
    name: str
    original: Model  # fused
    dataset: Dataset
    class_ids: tuple[int, ...]
    split: Split
    recipe: str
    steps: tuple[Step, ...]
    output: Path
    max_drop: float
    seed: int
    threads: int
    phone: Device | None


def prepare_job(
    model: ModelSource,
    options: LoadOptions,
    *,
    data: Path,
    images: Path | None,
    recipe: str | Path | None,
    output: Path,
    max_drop: float,
    device: str,
    threads: int | None,
    seed: int,
) -> Job:
    """Finds every fault of the input before any long work starts."""
    steps = None if recipe is None else read_recipe(find_recipe(recipe))
    dataset = open_dataset(data)
    more = open_pictures(images) if images else None
    original = fuse(load_model(model, options, dataset.classes))
    dataset, class_ids = _usable_labels(dataset, original.spec, model_label(model))
    split = split_for_run(dataset, [sample.path for sample in more.train] if more else [], seed)
    for reason, places in more.skipped.places().items() if more else ():
        for place in places:
            dataset.skipped.add(reason, place)
    recipe = recipe or ("classifier" if original.spec.task == "classify" else "default")
    target = open_device(device, threads)
    return Job(
        name=model_label(model),
        original=original,
        dataset=dataset,
        class_ids=class_ids,
        split=split,
        recipe=str(recipe),
        steps=steps or read_recipe(shipped_recipes()[str(recipe)]),
        output=output,
        max_drop=max_drop,
        seed=seed,
        threads=threads or default_threads(),
        phone=None if device == LOCAL else target,
    )


def _usable_labels(dataset: Dataset, spec: Spec, model_name: str) -> tuple[Dataset, tuple[int, ...]]:
    if not dataset.labelled or spec.task == "raw":
        return dataset.without_labels(), ()
    try:
        fitted, class_ids = fit_labels(dataset, spec, model_name)
    except InputError:
        if not dataset.labels_implied:
            raise
        say(f"The folders in {dataset.source} are not named after the model's classes; they count as unlabelled.")
        return dataset.without_labels(), ()
    if len(class_ids) < len(spec.classes):
        raise InputError(
            f"{dataset.source}: covers {len(class_ids)} of the model's {len(spec.classes)} classes, so damage to the "
            "others would go unseen; add --keep-classes data, or give data with all of them"
        )
    return fitted, class_ids
