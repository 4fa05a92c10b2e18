import io
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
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
from compress.runtimes import default_threads
from compress.runtimes.evaluation import Predictor
from compress.runtimes.parallel import work_through
from compress.support.files import atomic_path, output_folder
from compress.support.progress import say

_Answer = tuple[list[dict[str, Any]], dict[str, bytes]]  # what was found, and each drawing as a JPEG file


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
    key = {"detect": "detections", "classify": "classes", "raw": "outputs"}[opened.spec.task]
    work = partial(_answer, conf=conf, draws=bool(output), heatmap=heatmap)
    results: list[dict[str, Any]] = []
    skipped, names_taken = Skipped(), set[str]()
    with output_folder(Path(output), paths) if output else nullcontext():
        answers = work_through(opened, work, samples, skipped, threads or default_threads(), "Predicting")
        for sample, (found, pictures) in answers:
            results.append({"image": str(sample.path), key: found})
            name = sample.path.stem
            for kind, jpeg in pictures.items():
                name = _free_name(name if kind == "picture" else f"{name}-{kind}", len(results), names_taken)
                results[-1][kind] = _save(jpeg, Path(output or ""), name)
    for line in skipped.lines():
        say(line)
    return results


def _answer(predictor: Predictor, image: Image.Image, conf: float, draws: bool, heatmap: bool) -> _Answer:
    found = describe_prediction(predictor(image, conf), predictor.spec.classes)
    pictures = {"picture": _jpeg(draw_predictions(image, found))} if draws else {}
    if heatmap:
        from compress.report.heatmap import draw_heatmap

        pictures["heatmap"] = _jpeg(draw_heatmap(image, predictor))
    return found, pictures


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(stream := io.BytesIO(), "JPEG", quality=90)
    return stream.getvalue()


def _samples(path: Path) -> tuple[Sample, ...]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    return open_pictures(path).train if path.is_dir() else (Sample(path),)


def _free_name(name: str, number: int, taken: set[str]) -> str:
    while name.casefold() in taken:
        name = f"{name}-{number}"
    taken.add(name.casefold())
    return name


def _save(jpeg: bytes, folder: Path, name: str) -> str:
    path = folder / f"{name}.jpg"
    with atomic_path(path) as unfinished:
        unfinished.write_bytes(jpeg)
    return str(path)
