"""An endless supply of varied views of the user's pictures. Distillation needs no labels to follow them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from compress.data.dataset import Skipped
from compress.data.images import read_image, skip_reason
from compress.errors import InputError
from compress.model.graph import Array
from compress.model.spec import Spec
from compress.tasks.preprocess import place

T = TypeVar("T")
_POOL_BYTES = 256e6
_HEADROOM = 1.25  # pictures are kept this much larger than the network sees them, for zooming in
_ZOOM = (0.7, 1.45)
_LUMA = np.array([0.299, 0.587, 0.114])


class PicturePool:
    """Decoded pictures within a fixed amount of memory. A set that does not fit takes turns in it."""

    def __init__(self, paths: Sequence[Path], spec: Spec, skipped: Skipped) -> None:
        self._spec, self._skipped = spec, skipped
        self.paths, self._waiting = tuple(paths), list(paths)
        self._held: list[tuple[Path, Image.Image]] = []
        self._bytes = 0

    def __reduce__(self) -> tuple[object, ...]:
        """Another of torchrun's processes reads the pictures itself, once for all its tasks."""
        return _own_pool, (self.paths, self._spec)

    def draw(self, random: np.random.Generator) -> Image.Image:
        while self._waiting and (self._bytes < _POOL_BYTES or random.random() < 0.1):
            path = _pop_any(self._waiting, random)
            try:
                picture = self._read(path)
            except InputError as error:
                if not (self._waiting or self._held):
                    raise
                self._skipped.add_unread(skip_reason(error), path)
                continue
            if self._bytes >= _POOL_BYTES:
                resting, old = _pop_any(self._held, random)
                self._waiting.append(resting)
                self._bytes -= 4 * old.width * old.height
            self._held.append((path, picture))
            self._bytes += 4 * picture.width * picture.height
            return picture
        return self._held[random.integers(len(self._held))][1]

    def _read(self, path: Path) -> Image.Image:
        picture = read_image(path, at_least=max(self._spec.input_size))
        height, width = (round(side * _HEADROOM) for side in place(picture.size[::-1], self._spec).resized)
        return picture.resize((width, height), Image.Resampling.BILINEAR) if width < picture.width else picture


@lru_cache(maxsize=1)
def _own_pool(paths: tuple[Path, ...], spec: Spec) -> PicturePool:
    return PicturePool(paths, spec, Skipped())


def _pop_any(items: list[T], random: np.random.Generator) -> T:
    index = random.integers(len(items))
    items[index], items[-1] = items[-1], items[index]
    return items.pop()


class Views:
    def __init__(self, pool: PicturePool, spec: Spec, seed: int | Sequence[int]) -> None:
        self._pool, self._spec = pool, spec
        self._random = np.random.default_rng(seed)

    def batch(self, count: int) -> Array:
        """RGB bytes, shaped (count, height, width, 3)."""
        return np.stack([np.asarray(self._view()) for _ in range(count)])

    def _view(self) -> Image.Image:
        view = self._collage() if self._random.random() < 0.5 else self._single()
        if self._spec.task == "classify" and self._random.random() < 0.5:
            # Blends probe the original between its classes, where plain pictures only get a confident answer.
            view = Image.blend(view, self._single(), self._random.uniform(0, 0.5))
        return view

    def _single(self) -> Image.Image:
        height, width = self._spec.input_size
        return self._tile(width, height)

    def _collage(self) -> Image.Image:
        height, width = self._spec.input_size
        x, y = (max(1, int(side * self._random.uniform(0.25, 0.75))) for side in (width, height))
        canvas = Image.new("RGB", (width, height))
        for left, right in ((0, x), (x, width)):
            for top, bottom in ((0, y), (y, height)):
                canvas.paste(self._tile(right - left, bottom - top), (left, top))
        return canvas

    def _tile(self, width: int, height: int) -> Image.Image:
        """A window on a picture at about its deployed scale, padded as deployment pads."""
        random, picture = self._random, self._pool.draw(self._random)
        zoom = math.exp(random.uniform(*np.log(_ZOOM)))
        if self._spec.preprocessing.resize != "letterbox":
            zoom = max(zoom, 1 / zoom) ** 1.5 * self._spec.preprocessing.crop_fraction
        stretch = math.exp(random.uniform(-0.08, 0.08))
        full_height, full_width = place(picture.size[::-1], self._spec).resized
        x0, x1, left, shown_width = _window(picture.width, full_width * zoom * stretch, width, random)
        y0, y1, top, shown_height = _window(picture.height, full_height * zoom / stretch, height, random)
        shown = picture.resize((shown_width, shown_height), Image.Resampling.BILINEAR, (x0, y0, x1, y1))
        if random.random() < 0.5:
            shown = shown.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        tile = Image.new("RGB", (width, height), (self._spec.preprocessing.pad_value,) * 3)
        tile.paste(shown.convert("RGB", _color_change(random)), (left, top))
        return tile


def _window(source: int, scaled: float, room: int, random: np.random.Generator) -> tuple[float, float, int, int]:
    """Along one axis: the span of the source that is shown, where it lands, and its length there."""
    shown = max(1, min(int(scaled), room))
    span = min(source * shown / scaled, source)
    start = random.uniform(0, source - span)
    return start, min(start + span, source), int(random.integers(room - shown + 1)), shown


def _color_change(random: np.random.Generator) -> tuple[float, ...]:
    """Saturation, brightness, white balance and black level, as one matrix."""
    saturation, brightness = random.uniform(0.7, 1.3), random.uniform(0.75, 1.25)
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    gains = brightness * random.uniform(0.95, 1.05, (3, 1))
    return tuple(np.hstack([gains * mixing, np.full((3, 1), random.uniform(-12, 12))]).ravel().tolist())
