"""Going through many pictures with only a few in memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from PIL import Image

from compress.data.dataset import Sample, Skipped
from compress.data.images import read_image, skip_reason
from compress.errors import InputError
from compress.support.progress import progress

T = TypeVar("T")
_AHEAD = 2
# Decoding a photo takes longer than a small network does. For a small file, a thread only disturbs the network's.
_LARGE_FILE_BYTES = 750_000


def readable_images(
    samples: Sequence[Sample], skipped: Skipped, label: str, at_least: int | None = None
) -> Iterator[tuple[Sample, Image.Image]]:
    return skip_unreadable(samples, _read_ahead(samples, at_least), skipped, label)


def skip_unreadable(
    samples: Sequence[Sample], results: Iterable[Callable[[], T]], skipped: Skipped, label: str
) -> Iterator[tuple[Sample, T]]:
    """Unreadable pictures are counted in `skipped`. It is an error when there is no other kind."""
    failures = 0
    for sample, result in zip(progress(samples, label), results, strict=True):
        try:
            value = result()
        except InputError as error:
            skipped.add_unread(skip_reason(error), sample.path)
            failures += 1
            if failures == len(samples):
                raise
        else:
            yield sample, value


def drawn_ahead(jobs: Iterable[T], count: int) -> Iterator[T]:
    """Keeps `count` jobs started beyond the one in hand, and no more, so that their results cannot pile up."""
    waiting: deque[T] = deque()
    for job in jobs:
        waiting.append(job)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def _read_ahead(samples: Sequence[Sample], at_least: int | None) -> Iterator[Callable[[], Image.Image]]:
    with ThreadPoolExecutor(_AHEAD) as pool:

        def start(path: Path) -> Callable[[], Image.Image]:
            read = partial(read_image, path, at_least)
            return pool.submit(read).result if _is_large(path) else read

        yield from drawn_ahead((start(sample.path) for sample in samples), _AHEAD)


def _is_large(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > _LARGE_FILE_BYTES  # noqa: PTH113 (never raises)
