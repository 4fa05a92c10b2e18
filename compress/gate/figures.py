"""Measuring the figures that hold on every machine."""

import hashlib
from collections.abc import Sequence

from compress.data.dataset import Boxes, Dataset, Sample
from compress.devices import Device
from compress.errors import InputError
from compress.gate.baseline import Figures, Scores
from compress.loaders.options import AnyModel
from compress.runtimes import runtime_name
from compress.runtimes.counting import count
from compress.runtimes.evaluation import Predictor, score_against_labels
from compress.runtimes.networks import networks_of
from compress.support.files import file_digest
from compress.tasks.fitting import fit_labels

_DECIMALS = 6


def measure_figures(model: AnyModel, label: str, dataset: Dataset | None, device: Device) -> Figures:
    if len(networks_of(model)) > 1:
        raise InputError(f"{label}: check takes a model of one network, not an ensemble or a two-stage detector")
    counts = count(model)
    figures = {
        "runtime": runtime_name(model),
        "input": model.spec.input_size,
        "params": counts.params,
        "size_mb": round(counts.size_mb, _DECIMALS),
        "gflops": round(counts.gflops, _DECIMALS),
        "accuracy": _score(model, label, dataset, device) if dataset else None,
    }
    return Figures.model_validate(figures)


def data_digest(dataset: Dataset) -> str:
    """The same for the same pictures and labels, whatever their names, order or folder."""
    lines = sorted(_describe(sample, dataset.classes) for sample in dataset.val or dataset.train)
    return hashlib.sha256(repr(lines).encode()).hexdigest()[:16]


def _describe(sample: Sample, classes: Sequence[str]) -> str:
    truth: object = sample.truth
    if isinstance(truth, Boxes):
        names = (classes[class_id] for class_id in truth.class_ids)
        truth = sorted(zip(names, truth.corners.round(4).tolist(), truth.crowd.tolist(), strict=True))
    elif isinstance(truth, int):
        truth = classes[truth]
    return f"{file_digest(sample.path) if sample.path.is_file() else 'missing'} {truth}"


def _score(model: AnyModel, label: str, dataset: Dataset, device: Device) -> Scores:
    fitted, class_ids = fit_labels(dataset, model.spec, label)
    samples = fitted.val or fitted.train
    predictor = Predictor(device.start_runtime(model), model.spec)
    metrics = score_against_labels(predictor, samples, class_ids, dataset.skipped).metrics
    bounded = {metric: round(metrics[metric], _DECIMALS) for metric in predictor.task.bounded_metrics}
    return Scores.model_validate({"metrics": bounded, "images": len(samples), "data_digest": data_digest(dataset)})
