from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from PIL import Image

from compress.data import open_pictures
from compress.data.dataset import Sample, Skipped
from compress.errors import InputError
from compress.formats.manifest import DEFAULT_CONFIDENCE
from compress.loaders import model_label, open_model
from compress.loaders.options import LoadOptions, ModelSource
from compress.report.pictures import describe_prediction, draw_predictions
from compress.runtimes import default_threads, start_runtime
from compress.runtimes.evaluation import Predictor, readable_images
from compress.support.files import atomic_path, output_folder
from compress.support.progress import say


def predict(
    model: ModelSource,
    images: str | Path | Iterable[str | Path],
    *,
    conf: float = DEFAULT_CONFIDENCE,
    output: str | Path | None = None,
    heatmap: bool = False,
    threads: int | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Detections above `conf`, or the five best classes, for pictures and folders. `output` gets them drawn.

    With `heatmap`, it also gets each picture's probability heat map.
    Where the head is unknown, each output's shape and range instead.
    """
    if not 0 <= conf <= 1:
        raise InputError(f"--conf {conf}: must be between 0 and 1")
    if heatmap and not output:
        raise InputError("--heatmap draws pictures, so it needs an output folder and no --no-pictures")
    paths = [Path(images)] if isinstance(images, str | Path) else list(map(Path, images))
    samples = [sample for path in paths for sample in _samples(path)]
    opened = open_model(model, LoadOptions(**options))
    if opened.spec.task == "raw":
        if heatmap:
            raise InputError(f"{model_label(model)}: its outputs are not boxes or classes, so it has no heat map")
        output = None  # there is nothing to draw
    predictor = Predictor(start_runtime(opened, threads or default_threads()), opened.spec)
    key = {"detect": "detections", "classify": "classes", "raw": "outputs"}[opened.spec.task]
    results: list[dict[str, Any]] = []
    skipped, names_taken = Skipped(), set[str]()
    with output_folder(Path(output), paths) if output else nullcontext():
        for sample, image in readable_images(samples, skipped, "Predicting"):
            found = describe_prediction(predictor(image, conf), opened.spec.classes)
            results.append({"image": str(sample.path), key: found})
            if output:
                name = _free_name(sample.path.stem, len(results), names_taken)
                results[-1]["picture"] = _save(draw_predictions(image, found), Path(output), name)
                if heatmap:
                    from compress.report.heatmap import draw_heatmap

                    name = _free_name(f"{name}-heatmap", len(results), names_taken)
                    results[-1]["heatmap"] = _save(draw_heatmap(image, predictor), Path(output), name)
    for line in skipped.lines():
        say(line)
    return results


def _samples(path: Path) -> tuple[Sample, ...]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    return open_pictures(path).train if path.is_dir() else (Sample(path),)


def _free_name(name: str, number: int, taken: set[str]) -> str:
    while name.casefold() in taken:
        name = f"{name}-{number}"
    taken.add(name.casefold())
    return name


def _save(picture: Image.Image, folder: Path, name: str) -> str:
    path = folder / f"{name}.jpg"
    with atomic_path(path) as partial:
        picture.save(partial, "JPEG", quality=90)
    return str(path)
