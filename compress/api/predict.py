from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from compress.data import open_pictures
from compress.data.dataset import Sample, Skipped
from compress.errors import InputError
from compress.formats.manifest import DEFAULT_CONFIDENCE
from compress.loaders import open_model
from compress.loaders.options import LoadOptions, ModelSource
from compress.model.graph import Array
from compress.report.pictures import draw_predictions
from compress.runtimes import default_threads, start_runtime
from compress.runtimes.evaluation import Predictor, readable_images
from compress.support.files import atomic_path, output_folder
from compress.support.progress import say
from compress.tasks.boxes import Detections

_CLASSES_SHOWN = 5


def predict(
    model: ModelSource,
    images: str | Path | Iterable[str | Path],
    *,
    conf: float = DEFAULT_CONFIDENCE,
    output: str | Path | None = None,
    threads: int | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Detections above `conf`, or the five best classes, for pictures and folders. `output` gets them drawn.

    Where the head is unknown, each output's shape and range instead.
    """
    if not 0 <= conf <= 1:
        raise InputError(f"--conf {conf}: must be between 0 and 1")
    paths = [Path(images)] if isinstance(images, str | Path) else list(map(Path, images))
    samples = [sample for path in paths for sample in _samples(path)]
    opened = open_model(model, LoadOptions(**options))
    if opened.spec.task == "raw":
        output = None  # there is nothing to draw
    predictor = Predictor(start_runtime(opened, threads or default_threads()), opened.spec)
    key = {"detect": "detections", "classify": "classes", "raw": "outputs"}[opened.spec.task]
    results: list[dict[str, Any]] = []
    skipped, names_taken = Skipped(), set()
    with output_folder(Path(output), paths) if output else nullcontext():
        for sample, image in readable_images(samples, skipped, "Predicting"):
            found = _describe(predictor(image, conf), opened.spec.classes)
            results.append({"image": str(sample.path), key: found})
            if output:
                name = sample.path.stem
                while name.casefold() in names_taken:
                    name = f"{name}-{len(results)}"
                names_taken.add(name.casefold())
                results[-1]["picture"] = str(Path(output) / f"{name}.jpg")
                with atomic_path(Path(results[-1]["picture"])) as partial:
                    draw_predictions(image, found).save(partial, "JPEG", quality=90)
    for line in skipped.lines():
        say(line)
    return results


def _samples(path: Path) -> tuple[Sample, ...]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    return open_pictures(path).train if path.is_dir() else (Sample(path),)


def _describe(prediction: Any, names: tuple[str, ...]) -> list[dict[str, Any]]:
    def item(class_id: int, score: float) -> dict[str, Any]:
        return {"score": float(score), "class_id": int(class_id), "class_name": names[class_id]}

    if isinstance(prediction, Detections):
        found = zip(prediction.corners.tolist(), prediction.class_ids, prediction.scores, strict=True)
        return [{"box": box, **item(class_id, score)} for box, class_id, score in found]
    if isinstance(prediction, list):
        return list(map(_summary, prediction))
    return [item(class_id, prediction[class_id]) for class_id in np.argsort(-prediction)[:_CLASSES_SHOWN]]


def _summary(output: Array) -> dict[str, Any]:
    finite = output[np.isfinite(output)].astype(np.float64)
    summary = {"shape": list(output.shape), "not_finite": output.size - finite.size}
    if not finite.size:
        return summary
    peak = np.unravel_index(np.where(np.isfinite(output), output, -np.inf).argmax(), output.shape)
    values = {"min": float(finite.min()), "mean": float(finite.mean()), "max": float(finite.max())}
    return {**summary, **values, "max_at": list(map(int, peak))}
