from functools import partial
from pathlib import Path
from typing import Any

from compress.api.reports import check_destinations
from compress.data import open_dataset
from compress.data.dataset import Dataset
from compress.devices import LOCAL, open_device
from compress.errors import InputError
from compress.loaders import model_label, open_model
from compress.loaders.options import LoadOptions, ModelSource, source_paths
from compress.report.accuracy import accuracy_table
from compress.report.table import write_csv
from compress.runtimes.evaluation import (
    EVAL_CONFIDENCE,
    Predictor,
    check_labels,
    score_against_labels,
    score_predictions,
)
from compress.runtimes.parallel import work_through
from compress.support.files import atomic_path
from compress.support.progress import say
from compress.tasks.base import Accuracy
from compress.tasks.fitting import fit_labels

_CLASSES_DRAWN = 100


def evaluate(
    model: ModelSource,
    data: str | Path,
    *,
    plots: str | Path | None = None,
    csv: str | Path | None = None,
    device: str = LOCAL,
    threads: int | None = None,
    precision: str | None = None,
    runner: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Accuracy on the data's validation split, or on its only split, the same way for every format.

    The folder `plots` gets the charts by class as PNG, and the file `csv` the table.
    """
    machine = open_device(device, threads, precision=precision, runner=runner)
    dataset = open_dataset(Path(data))
    if not dataset.labelled:
        raise InputError(f"{data}: has no labels to score against")
    settings = LoadOptions(**options)
    check_destinations([*source_paths(model, settings), Path(data)], csv=csv)
    if plots:
        _check_plots_folder(Path(plots), dataset)
    opened = open_model(model, settings, dataset.classes)
    dataset, class_ids = fit_labels(dataset, opened.spec, model_label(model))
    samples = dataset.val or dataset.train
    if device == LOCAL:
        check_labels(samples)
        predict = partial(Predictor.__call__, confidence=EVAL_CONFIDENCE)
        predictions = work_through(opened, predict, samples, dataset.skipped, machine.threads, "Evaluating")
        accuracy = score_predictions(opened.spec, predictions, class_ids)
    else:
        predictor = Predictor(machine.start_runtime(opened), opened.spec)
        accuracy = score_against_labels(predictor, samples, class_ids, dataset.skipped)
    for line in dataset.skipped.lines():
        say(line)
    result: dict[str, Any] = {
        **accuracy.metrics,
        "per_class": accuracy.per_class,
        "images": dataset.skipped.count_kept(samples),
        "skipped": dataset.skipped.counts(),
        "environment": machine.environment(),
    }
    if csv:
        write_csv(Path(csv).resolve(), accuracy_table(result))
    if plots:
        result["plots"] = _write_plots(Path(plots), accuracy)
    return result


def _check_plots_folder(folder: Path, dataset: Dataset) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; --plots needs a folder")
    homes = {dataset.source, *(sample.path.parent for sample in (*dataset.train, *dataset.val))}
    if any(folder.resolve().is_relative_to(home.resolve()) for home in homes):
        raise InputError(
            f"{folder}: is inside the data, where plots would count as pictures; give --plots another folder"
        )


def _write_plots(folder: Path, accuracy: Accuracy) -> list[str]:
    from compress.report.charts import class_charts, render

    drawings = {folder / f"{name}.png": each for name, each in class_charts({"": accuracy}, _CLASSES_DRAWN).items()}
    for path, drawing in drawings.items():
        with atomic_path(path) as partial:
            partial.write_bytes(render(drawing, "png"))
    return list(map(str, drawings))
