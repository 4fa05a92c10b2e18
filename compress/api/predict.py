from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from compress.data import open_pictures
from compress.data.dataset import Sample, Skipped
from compress.errors import InputError
from compress.formats.manifest import DEFAULT_CONFIDENCE
from compress.loaders import model_label, open_model
from compress.loaders.options import LoadOptions, ModelSource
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
    """Detections above `conf`, or the five best classes, for pictures and folders. `output` gets them drawn."""
    if not 0 <= conf <= 1:
        raise InputError(f"--conf {conf}: must be between 0 and 1")
    paths = [Path(images)] if isinstance(images, str | Path) else list(map(Path, images))
    samples = [sample for path in paths for sample in _samples(path)]
    opened = open_model(model, LoadOptions(**options))
    if opened.spec.task == "raw":
        raise InputError(f"{model_label(model)}: compress does not know what its outputs mean")
    predictor = Predictor(start_runtime(opened, threads or default_threads()), opened.spec)
    key = "detections" if opened.spec.task == "detect" else "classes"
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
    return [item(class_id, prediction[class_id]) for class_id in np.argsort(-prediction)[:_CLASSES_SHOWN]]
