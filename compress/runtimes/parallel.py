"""Working through many pictures in several processes. A thread for each gains far more than several for one network."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from PIL import Image

from compress.data.dataset import Sample, Skipped
from compress.data.images import read_image
from compress.data.reading import drawn_ahead, readable_images, skip_unreadable
from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.loaders.options import AnyModel
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import Predictor
from compress.support.child import Child

T = TypeVar("T")
Work = Callable[[Predictor, Image.Image], T]
_LEAST_PICTURES = 300  # fewer do not repay starting the processes
_BATCH = 16


class Worker:
    def __init__(self, model: ExportedModel, work: Work[Any]) -> None:
        self._work = partial(work, Predictor(start_runtime(model, 1), model.spec))

    def work_on(self, paths: Sequence[Path]) -> list[Any]:
        return [self._work_on_one(path) for path in paths]

    def _work_on_one(self, path: Path) -> Any:
        try:
            image = read_image(path)
        except InputError as error:
            return error
        return self._work(image)


def work_through(
    model: AnyModel, work: Work[T], samples: Sequence[Sample], skipped: Skipped, threads: int, label: str
) -> Iterator[tuple[Sample, T]]:
    """In the samples' order. Unreadable pictures are counted in `skipped`, and are an error if there are no others."""
    if isinstance(model, ExportedModel) and threads > 1 and len(samples) >= _LEAST_PICTURES:
        return _work_in_processes(model, work, samples, skipped, threads, label)
    predictor = Predictor(start_runtime(model, threads), model.spec)
    return ((sample, work(predictor, image)) for sample, image in readable_images(samples, skipped, label))


def _work_in_processes(
    model: ExportedModel, work: Work[T], samples: Sequence[Sample], skipped: Skipped, processes: int, label: str
) -> Iterator[tuple[Sample, T]]:
    idle: SimpleQueue[Child] = SimpleQueue()

    def work_on_batch(start: int) -> list[Any]:
        child = idle.get()
        try:
            return child.call("work_on", [sample.path for sample in samples[start : start + _BATCH]])
        finally:
            idle.put(child)

    with ThreadPoolExecutor(processes) as pool, ExitStack() as stack:
        children = [stack.enter_context(Child(f"running {model.path}")) for _ in range(processes)]
        list(pool.map(lambda child: child.hold(f"{__name__}:Worker", model, work), children))
        for child in children:
            idle.put(child)
        stack.callback(pool.shutdown, cancel_futures=True)
        batches = (pool.submit(work_on_batch, start) for start in range(0, len(samples), _BATCH))
        results = (
            partial(_unless_failed, each) for batch in drawn_ahead(batches, 2 * processes) for each in batch.result()
        )
        yield from skip_unreadable(samples, results, skipped, label)


def _unless_failed(result: Any) -> Any:
    if isinstance(result, InputError):
        raise result
    return result
