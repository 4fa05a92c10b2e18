"""Predicting many pictures in several processes. A thread for each gains far more than several for one network."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from compress.data.dataset import Sample, Skipped
from compress.data.images import read_image
from compress.data.reading import skip_unreadable
from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor
from compress.support.child import Child

LEAST_PICTURES = 300  # fewer do not repay starting the processes
_BATCH = 16


class Worker:
    def __init__(self, model: ExportedModel) -> None:
        self._predictor = Predictor(start_runtime(model, 1), model.spec)

    def predict(self, paths: Sequence[Path]) -> list[Any]:
        return [self._predict_one(path) for path in paths]

    def _predict_one(self, path: Path) -> Any:
        try:
            image = read_image(path)
        except InputError as error:
            return error
        return self._predictor(image, EVAL_CONFIDENCE)


def predict_in_processes(
    model: ExportedModel, samples: Sequence[Sample], skipped: Skipped, processes: int
) -> Iterator[tuple[Sample, Any]]:
    """In the samples' order. Unreadable pictures are counted in `skipped`, and are an error if there are no others."""
    idle: SimpleQueue[Child] = SimpleQueue()

    def predict(start: int) -> list[Any]:
        child = idle.get()
        try:
            return child.call("predict", [sample.path for sample in samples[start : start + _BATCH]])
        finally:
            idle.put(child)

    with ThreadPoolExecutor(processes) as pool, ExitStack() as stack:
        for child in [stack.enter_context(Child(f"running {model.path}")) for _ in range(processes)]:
            child.hold(f"{__name__}:Worker", model)
            idle.put(child)
        stack.callback(pool.shutdown, cancel_futures=True)
        batches = pool.map(predict, range(0, len(samples), _BATCH))
        results = (partial(_unless_failed, result) for batch in batches for result in batch)
        yield from skip_unreadable(samples, results, skipped, "Evaluating")


def _unless_failed(result: Any) -> Any:
    if isinstance(result, InputError):
        raise result
    return result
