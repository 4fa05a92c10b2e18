"""A varied view of a labelled picture, with its boxes moved to match. Each pixel is resampled once."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from compress.data.dataset import Boxes
from compress.model.graph import Array
from compress.model.spec import Spec
from compress.tasks.preprocess import place
from compress.training.pictures import Pictures
from compress.training.recipe import Augmentation

_LEAST_SIDE = 1.5  # pixels
_LEAST_VISIBLE = 0.2  # of a box's area
_GREY = np.full((3, 3), 1 / 3)
_QUARTER_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)  # of colours, about the grey axis
_Tile = tuple[int, int, int, int]  # left, top, width, height


@dataclass(frozen=True, eq=False)
class View:
    pixels: Array  # RGB bytes, shaped (height, width, 3)
    corners: Array  # in pixels; none for a classifier
    class_ids: Array  # one for each box, or the picture's


def draw_view(pictures: Pictures, index: int, spec: Spec, settings: Augmentation, random: np.random.Generator) -> View:
    height, width = spec.input_size
    is_mosaic = spec.task == "detect" and random.random() < settings.mosaic
    tiles = _quarters(width, height, random) if is_mosaic else [(0, 0, width, height)]
    canvas, corners, class_ids = Image.new("RGB", (width, height)), [np.empty((0, 4))], []
    for (left, top, *size), shown in zip(tiles, [index, *random.integers(len(pictures), size=3)], strict=False):
        picture, sample = pictures[int(shown)]
        matrix, centre = _placement(picture, np.array(size), spec, settings, random, is_mosaic)
        canvas.paste(_warped(picture, matrix, centre, size, spec.preprocessing.pad_value), (left, top))
        if isinstance(sample.truth, Boxes):
            moved, visible = _moved(sample.truth.corners, matrix, centre, size)
            kept = visible & ~sample.truth.crowd
            corners.append(moved[kept] + (left, top, left, top))
            class_ids.append(sample.truth.class_ids[kept])
        else:
            class_ids.append(np.array([sample.truth]))
    pixels = np.asarray(canvas.convert("RGB", _colour_matrix(settings, random)))
    return View(pixels, np.concatenate(corners, dtype=np.float32), np.concatenate(class_ids, dtype=np.int64))


def _quarters(width: int, height: int, random: np.random.Generator) -> list[_Tile]:
    """The largest first: it shows the picture whose turn it is."""
    x, y = (round(side * random.uniform(0.1, 0.9)) for side in (width, height))
    tiles = [(left, top, w, h) for left, w in ((0, x), (x, width - x)) for top, h in ((0, y), (y, height - y))]
    return sorted(tiles, key=lambda tile: -tile[2] * tile[3])


def _placement(
    picture: Image.Image, tile: Array, spec: Spec, settings: Augmentation, random: np.random.Generator, is_mosaic: bool
) -> tuple[Array, Array]:
    """A point at fractions p of the picture lands at `matrix @ (p - 0.5) + centre` in the tile."""
    zoom = random.uniform(-settings.scale, settings.scale)
    is_cropped = spec.preprocessing.resize == "center_crop"  # deployment then never shows a border
    deployed = place(picture.size[::-1], spec)
    size = np.array(deployed.resized[::-1]) * (1 + (abs(zoom) if is_cropped else zoom))
    flips = np.where(random.random(2) < (settings.flip_horizontal, settings.flip_vertical), -1, 1)
    angle = math.radians(random.uniform(-settings.rotation, settings.rotation))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    slack = np.abs(size - tile) / 2
    if is_mosaic:
        return turn * size * flips, tile / 2 + random.uniform(-slack, slack)
    play = np.minimum(settings.shift * tile, (slack - 1).clip(min=0) if is_cropped else np.inf)
    centre = np.array(deployed.resized[::-1]) / 2 + (deployed.left, deployed.top)
    return turn * size * flips, centre + random.uniform(-play, play)


def _warped(picture: Image.Image, matrix: Array, centre: Array, size: list[int], pad: int) -> Image.Image:
    back = np.linalg.inv(matrix / picture.size)
    coefficients = np.column_stack([back, np.array(picture.size) / 2 - back @ centre]).ravel().tolist()
    return picture.transform(
        (size[0], size[1]), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR, fillcolor=(pad,) * 3
    )


def _moved(corners: Array, matrix: Array, centre: Array, size: list[int]) -> tuple[Array, Array]:
    """The boxes in the tile, and which of them can still be seen."""
    middles = ((corners[:, :2] + corners[:, 2:]) / 2 - 0.5) @ matrix.T + centre
    # The bounds of the ellipse within a box: those of its turned corners are too wide for nearly every object.
    halves = np.sqrt(((corners[:, 2:] - corners[:, :2]) / 2) ** 2 @ matrix.T**2)
    clipped = np.hstack([middles - halves, middles + halves]).clip(0, size * 2)
    sides = clipped[:, 2:] - clipped[:, :2]
    return clipped, (sides.min(1) >= _LEAST_SIDE) & (sides.prod(1) >= _LEAST_VISIBLE * 4 * halves.prod(1))


def _colour_matrix(settings: Augmentation, random: np.random.Generator) -> tuple[float, ...]:
    """Hue, saturation and value as one linear map, which costs a fraction of a trip through HSV."""
    hue, saturation, value = random.uniform(-1, 1, 3) * (settings.hue, settings.saturation, settings.value)
    turned = math.cos(math.tau * hue) * (np.eye(3) - _GREY) + math.sin(math.tau * hue) * _QUARTER_TURN
    return tuple(np.column_stack([(1 + value) * (_GREY + (1 + saturation) * turned), np.zeros(3)]).ravel().tolist())
