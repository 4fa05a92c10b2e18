"""The training split's pictures, decoded once as far as memory allows."""

import threading
from collections.abc import Sequence

import psutil
from PIL import Image

from compress.data.dataset import Sample, Skipped
from compress.data.images import read_image, skip_reason
from compress.errors import InputError
from compress.model.spec import Spec
from compress.tasks.preprocess import place
from compress.training.ranks import world_size

_HEADROOM = 1.25  # pictures are kept this much larger than the network sees them, for zooming in


class Pictures:
    """Once the cache is full it stays as it is: under shuffling, no picture is likelier to come next than another."""

    def __init__(self, samples: Sequence[Sample], spec: Spec, skipped: Skipped, most_bytes: float = 2e9) -> None:
        self._samples, self._spec, self._skipped = samples, spec, skipped
        self._held: dict[int, Image.Image] = {}
        self._room = min(most_bytes, psutil.virtual_memory().available / 4 / world_size())
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Image.Image, Sample]:
        """A damaged picture is counted, and the next one stands in for it."""
        for offset in range(len(self)):
            sample = self._samples[at := (index + offset) % len(self)]
            try:
                return self._held.get(at) or self._read(at), sample
            except InputError as error:
                self._skipped.add_unread(skip_reason(error), sample.path)
        raise InputError(f"{self._samples[0].path.parent}: none of the training pictures can be read")

    def _read(self, index: int) -> Image.Image:
        picture = read_image(self._samples[index].path, at_least=max(self._spec.input_size))
        height, width = (round(side * _HEADROOM) for side in place(picture.size[::-1], self._spec).resized)
        if width < picture.width or height < picture.height:
            picture = picture.resize((min(width, picture.width), min(height, picture.height)), Image.Resampling.HAMMING)
        needed = 4 * picture.width * picture.height
        with self._lock:
            if index not in self._held and needed <= self._room:
                self._held[index] = picture
                self._room -= needed
        return picture
