from pathlib import Path
from typing import Any

from compress.data import open_dataset
from compress.devices import LOCAL, open_device
from compress.errors import InputError
from compress.loaders import model_label, open_model
from compress.loaders.options import LoadOptions, ModelSource
from compress.runtimes.evaluation import Predictor, score_against_labels
from compress.support.progress import say
from compress.tasks.fitting import fit_labels


def evaluate(
    model: ModelSource,
    data: str | Path,
    *,
    device: str = LOCAL,
    threads: int | None = None,
    precision: str | None = None,
    runner: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Accuracy on the data's validation split, or on its only split, the same way for every format."""
    machine = open_device(device, threads, precision=precision, runner=runner)
    dataset = open_dataset(Path(data))
    if not dataset.labelled:
        raise InputError(f"{data}: has no labels to score against")
    opened = open_model(model, LoadOptions(**options), dataset.classes)
    dataset, class_ids = fit_labels(dataset, opened.spec, model_label(model))
    samples = dataset.val or dataset.train
    predictor = Predictor(machine.start_runtime(opened), opened.spec)
    accuracy = score_against_labels(predictor, samples, class_ids, dataset.skipped)
    for line in dataset.skipped.lines():
        say(line)
    return {
        **accuracy.metrics,
        "per_class": accuracy.per_class,
        "images": dataset.skipped.count_kept(samples),
        "skipped": dataset.skipped.counts(),
        "environment": machine.environment(),
    }
