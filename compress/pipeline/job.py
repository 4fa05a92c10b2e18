"""Everything that a run was asked to do, checked and ready."""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from compress.data import open_dataset, open_pictures
from compress.data.dataset import Dataset, Sample
from compress.data.splits import Split, split_for_run
from compress.devices import Device, open_device
from compress.devices.latency import LatencyModel
from compress.devices.local import LocalDevice
from compress.errors import InputError
from compress.loaders import load_model, model_label
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.fusing import fuse
from compress.model.model import Model
from compress.model.spec import Spec
from compress.passes.base import Context
from compress.pipeline.judge import Judge
from compress.pipeline.options import Precision
from compress.pipeline.recipe import Step, find_recipe, read_recipe
from compress.runtimes import default_threads
from compress.runtimes.evaluation import check_labels
from compress.search.ladder import Goal
from compress.search.sizes import check_resizable
from compress.support.progress import say
from compress.tasks.fitting import fit_labels
from compress.training.views import PicturePool

_SAMPLE_PICTURES = 8


@dataclass(frozen=True)
class Job:
    name: str
    original: Model  # fused
    is_cut_down: bool  # to some of its classes, so this is not the data that it was trained on
    dataset: Dataset
    class_ids: tuple[int, ...]  # none without labels
    split: Split
    recipe: str | None
    steps: tuple[Step, ...] | None  # None: search
    goal: Goal
    allow_resize: bool
    precision: Precision
    output: Path
    seed: int
    threads: int  # of this machine
    device: Device  # the one to be fast on

    @property
    def on_phone(self) -> bool:
        return not isinstance(self.device, LocalDevice)

    @property
    def sample_pictures(self) -> tuple[Path, ...]:
        return self.split.learn[:: max(1, len(self.split.learn) // _SAMPLE_PICTURES)][:_SAMPLE_PICTURES]

    @property
    def known_to_original(self) -> list[Path]:
        """The pictures that it was presumably trained on."""
        return [] if self.is_cut_down else [sample.path for sample in self._labelled(self.split.learn)]

    @property
    def settings(self) -> list[object]:
        """What the passes' results depend on, besides the model, the pictures and the time."""
        labels = hashlib.sha256(pickle.dumps([sample.truth for sample in self._labelled(self.split.learn)]))
        return [self.seed, self._latency.path.name, bool(self.class_ids), self.is_cut_down, labels.hexdigest()]

    def context(self, pictures: Sequence[Path]) -> Context:
        pool = PicturePool(pictures, self.original.spec, self.dataset.skipped)
        return Context(self.original, pool, self._latency, self.seed, 0.0, self._labelled(pictures))

    def judge(self) -> Judge:
        return Judge(self.original, self.split.report, self.class_ids, self.dataset.skipped, self.threads)

    @cached_property
    def _latency(self) -> LatencyModel:
        return LatencyModel(self.device)

    def _labelled(self, pictures: Sequence[Path]) -> list[Sample]:
        wanted = set(pictures)
        return [sample for sample in self.dataset.train if sample.truth is not None and sample.path in wanted]


def prepare_job(
    model: ModelSource,
    options: LoadOptions,
    *,
    data: Path,
    images: Path | None,
    recipe: str | Path | None,
    goal: Goal,
    allow_resize: bool,
    precision: Precision,
    output: Path,
    device: str,
    threads: int | None,
    seed: int,
) -> Job:
    """Finds every fault of the input before any long work starts."""
    steps = None if recipe is None else read_recipe(find_recipe(recipe))
    dataset, name = open_dataset(data), model_label(model)
    more = open_pictures(images) if images else None
    original = fuse(load_model(model, options, dataset.classes))
    if allow_resize:
        check_resizable(original.spec, name)
    if precision == "int8" and len(original.graphs) > 1:
        raise InputError(f"{name}: has {len(original.graphs)} networks, and INT8 takes models of one")
    dataset, class_ids = usable_labels(dataset, original.spec, name)
    split = split_for_run(dataset, [sample.path for sample in more.train] if more else [], seed)
    if class_ids:
        check_labels(split.report)
    for reason, places in more.skipped.places().items() if more else ():
        for place in places:
            dataset.skipped.add(reason, place)
    return Job(
        name=name,
        original=original,
        is_cut_down=options.keep_classes is not None,
        dataset=dataset,
        class_ids=class_ids,
        split=split,
        recipe=None if recipe is None else str(recipe),
        steps=steps,
        goal=goal,
        allow_resize=allow_resize,
        precision=precision,
        output=output,
        seed=seed,
        threads=threads or default_threads(),
        device=open_device(device, threads),
    )


def usable_labels(dataset: Dataset, spec: Spec, model_name: str) -> tuple[Dataset, tuple[int, ...]]:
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
