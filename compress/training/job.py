"""Everything that a training run was asked to do, checked and ready."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from compress.data import open_dataset
from compress.data.classes import match_classes
from compress.data.dataset import Boxes, Dataset, Sample, Skipped, copies_among
from compress.data.images import read_header, skip_reason
from compress.data.reading import readable_images
from compress.data.splits import split_for_run
from compress.errors import InputError
from compress.loaders import load_model, model_label
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.file import model_digest
from compress.model.graph import Array, GraphError
from compress.model.model import Model
from compress.model.spec import Size, Spec
from compress.support.progress import progress, say
from compress.tasks.fitting import fit_labels
from compress.tasks.preprocess import place, prepare
from compress.training.anchors import Anchored, clustered_head, reaches_more
from compress.training.heads import with_classes
from compress.training.ranks import world_size
from compress.training.recipe import TrainingRecipe
from compress.training.steppers import settled_recipe
from compress.training.transfer import transfer

_PICTURES_FOR_MOMENTS = 16


@dataclass(frozen=True, eq=False)
class TrainingJob:
    model: Model  # with the data's classes, its starting weights and its anchors
    learn: tuple[Sample, ...]
    report: tuple[Sample, ...]
    set_aside: bool  # the reported pictures are a seeded part of the only split
    box_sizes: Array  # of the boxes to learn, in input pixels
    recipe: TrainingRecipe
    seed: int
    skipped: Skipped
    inputs: dict[str, str]  # a run is resumed only if these are the same


def prepare_job(
    source: ModelSource,
    options: LoadOptions,
    data: Path,
    recipe: TrainingRecipe,
    start_from: ModelSource | None,
    seed: int,
) -> TrainingJob:
    """Finds every fault of the input before any long work starts."""
    if recipe.batch < 2 * world_size():
        raise InputError(f"--batch {recipe.batch}: each of the {world_size()} processes needs at least two pictures")
    dataset = open_dataset(data)
    if not dataset.labelled:
        raise InputError(f"{data}: has no labels to train on; compress run learns from pictures without them")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)  # a module without weights gets the same random ones when its run is resumed
        loaded = load_model(source, options, dataset.classes)
        donor = None if start_from is None else load_model(start_from, LoadOptions())
    model = _with_classes_of(dataset, loaded, model_label(source), options, seed)
    dataset, _ = fit_labels(dataset, model.spec, model_label(source))
    report = dataset.val or split_for_run(dataset, [], seed).report
    learn = _readable(dataset.train if dataset.val else _apart_from(report, dataset.train), dataset.skipped)
    box_sizes = _box_sizes(learn, model.spec)
    _check_splits(dataset, model.spec, len(learn), len(box_sizes), report)
    if donor is not None:
        model = _started_from(donor, model_label(start_from), model, tuple(learn), seed)
        stated = options.preprocessing(model.spec.preprocessing)
        model = replace(model, spec=model.spec.model_copy(update={"preprocessing": stated}))
    model = _with_anchors(model, box_sizes, recipe, seed)
    recipe = settled_recipe(recipe, model)
    inputs = {
        "the model or its input size": model_digest(loaded),
        "--from": "" if donor is None else model_digest(donor),
        "the data": _data_digest(dataset.classes, tuple(learn)),
        "--seed": str(seed),
        **{key: str(value) for key, value in recipe if key != "score_every"},
    }
    return TrainingJob(model, tuple(learn), report, not dataset.val, box_sizes, recipe, seed, dataset.skipped, inputs)


def _with_classes_of(dataset: Dataset, model: Model, label: str, options: LoadOptions, seed: int) -> Model:
    """A model that knows all of the data's classes keeps its own names and order for them."""
    if model.spec.task == "raw":
        raise InputError(f"{label}: compress does not know what its outputs mean, so labels cannot train it")
    if options.keep_classes is not None:
        return model
    classes = dataset.classes
    with suppress(InputError):
        matched = [index for index in match_classes(dataset, model.spec.classes) if index is not None]
        if len(matched) == len(classes):
            classes = tuple(model.spec.classes[index] for index in sorted(matched))
    if classes == model.spec.classes:
        return model
    try:
        return with_classes(model, classes, seed)
    except GraphError as error:
        raise InputError(
            f"{label}: its head cannot be given the {len(classes)} classes of {dataset.source}; "
            f"train a model that has them, such as zoo:NAME, with --from {label}"
        ) from error


def _apart_from(report: Sequence[Sample], samples: Sequence[Sample]) -> list[Sample]:
    reported = copies_among({sample.path for sample in report}, [sample.path for sample in samples])
    return [sample for sample in samples if sample.path not in reported]


def _readable(samples: Sequence[Sample], skipped: Skipped) -> dict[Sample, Size]:
    sizes = {}
    for sample in progress(samples, "Checking pictures"):
        try:
            sizes[sample], _ = read_header(sample.path)
        except InputError as error:
            skipped.add_unread(skip_reason(error), sample.path)
    return sizes


def _box_sizes(pictures: dict[Sample, Size], spec: Spec) -> Array:
    sizes = [np.empty((0, 2))]
    for sample, size in pictures.items():
        if isinstance(sample.truth, Boxes):
            corners = sample.truth.corners[~sample.truth.crowd]
            sizes.append((corners[:, 2:] - corners[:, :2]) * place(size, spec).resized[::-1])
    return np.concatenate(sizes).clip(min=1)


def _check_splits(dataset: Dataset, spec: Spec, pictures: int, boxes: int, report: Sequence[Sample]) -> None:
    if not pictures:
        raise InputError(f"{dataset.source}: has no readable training picture besides those to report on")
    if spec.task == "classify" and len(spec.classes) < 2:
        raise InputError(f"{dataset.source}: has one class; a classifier needs at least two to choose between")
    if spec.task == "detect" and not boxes:
        raise InputError(f"{dataset.source}: its training pictures have no boxes to learn from")
    if all(isinstance(sample.truth, Boxes) and sample.truth.crowd.all() for sample in report):
        raise InputError(f"{dataset.source}: its validation pictures have no boxes to score against")


def _started_from(donor: Model, label: str, model: Model, samples: Sequence[Sample], seed: int) -> Model:
    def inputs_for(spec: Spec) -> Tensor:
        with suppress(InputError):
            spec = spec.resized(model.spec.input_size, label)
        few = samples[:: -(-len(samples) // _PICTURES_FOR_MOMENTS)]
        return torch.from_numpy(np.stack([prepare(image, spec)[0] for _, image in readable_images(few, Skipped(), "")]))

    if donor.spec.head.kind == model.spec.head.kind and donor.spec.classes != model.spec.classes:
        with suppress(GraphError):  # its last layers then match nothing
            donor = with_classes(donor, model.spec.classes, seed)
    result = transfer(model, donor, inputs_for)
    if not result.matched:
        raise InputError(f"--from {label}: none of its layers has the shape of one of the model's")
    say(f"{result.matched} of {result.layers} layers start from {label}.")
    return result.model


def _with_anchors(model: Model, box_sizes: Array, recipe: TrainingRecipe, seed: int) -> Model:
    head = model.spec.head
    if recipe.anchors == "keep" or not isinstance(head, Anchored):
        return model
    clustered = clustered_head(head, box_sizes, seed)
    if recipe.anchors == "auto" and not reaches_more(clustered, head, box_sizes):
        return model
    say(f"The anchors are clustered from {len(box_sizes):,} training boxes.")
    return replace(model, spec=model.spec.model_copy(update={"head": clustered}))


def _data_digest(classes: Sequence[str], samples: Sequence[Sample]) -> str:
    """It stays the same when the data's folder is moved."""
    digest = hashlib.sha256(ascii(classes).encode())
    for sample in samples:
        truth = sample.truth
        label = (truth.corners.tolist(), truth.class_ids.tolist()) if isinstance(truth, Boxes) else truth
        digest.update(ascii((sample.path.name, sample.path.stat().st_size, label)).encode())
    return digest.hexdigest()
