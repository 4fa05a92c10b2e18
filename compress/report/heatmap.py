"""Probability heat maps: which regions make a prediction, from red for the most to blue for the least."""

from itertools import product

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont, ImageStat

from compress.formats.manifest import DEFAULT_CONFIDENCE
from compress.model.graph import Array
from compress.report.table import printable
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor
from compress.tasks.boxes import Detections
from compress.tasks.preprocess import place

_MAP_SIDE = 256
_EDGE_SIGMAS = 1.5  # a box's edge keeps a third of its centre's heat
_STEPS = 8  # a classifier's cover is two steps wide
_LEAST_RED_LOG_ODDS = 0.5
_OPACITY = 0.55


def draw_heatmap(image: Image.Image, predictor: Predictor) -> Image.Image:
    """The picture under its heat map, with the scale along its lower edge."""
    if predictor.spec.task == "detect":
        heat = box_probability(predictor(image, EVAL_CONFIDENCE))
        # Without a floor, a picture of nothing would also have a red spot.
        red = max(float(heat.max()), DEFAULT_CONFIDENCE)
        caption = f"score 0 to {red:.2f}"
    else:
        heat, class_id = class_evidence(image, predictor)
        red = max(float(heat.max()), _LEAST_RED_LOG_ODDS)
        caption = f"evidence for {printable(predictor.spec.classes[class_id])}"
    canvas = Image.blend(image, _colored(heat / red, image.size), _OPACITY)
    text_size = max(11, max(image.size) // 45)
    top = image.height - 2 * text_size
    pen = ImageDraw.Draw(canvas)
    font, scale_width = ImageFont.load_default(text_size), 5 * text_size
    pen.rectangle((0, top, scale_width + 1.5 * text_size + pen.textlength(caption, font), image.height), "black")
    scale = _colored(np.linspace(0, 1, scale_width)[None], (scale_width, text_size))
    canvas.paste(scale, (text_size // 2, top + text_size // 2))
    pen.text((scale_width + text_size, top + text_size), caption, "white", font, anchor="lm")
    return canvas


def box_probability(found: Detections) -> Array:
    """At each place, the best score of the boxes there, fading from each box's centre."""
    height, width = found.picture
    rows, columns = (max(1, round(_MAP_SIDE * side / max(found.picture))) for side in found.picture)
    y, x = (np.arange(rows) + 0.5) * height / rows, (np.arange(columns) + 0.5) * width / columns

    def bell(places: Array, low: float, high: float) -> Array:
        reach = max((high - low) / 2, max(found.picture) / _MAP_SIDE)
        return np.exp(-0.5 * (_EDGE_SIGMAS * (places - (low + high) / 2) / reach) ** 2)

    heat = np.zeros((rows, columns))
    for (left, top, right, bottom), score in zip(found.corners.tolist(), found.scores.tolist(), strict=True):
        np.maximum(heat, np.outer(score * bell(y, top, bottom), bell(x, left, right)), out=heat)
    return heat


def class_evidence(image: Image.Image, predictor: Predictor) -> tuple[Array, int]:
    """How far the best class's log-odds fall when each region is covered, and that class.

    Exported files give no gradients, and this needs none.
    """
    class_id = int(predictor(image, 0).argmax())
    small = image.resize(place((image.height, image.width), predictor.spec).resized[::-1], Image.Resampling.BILINEAR)
    fill = tuple(round(channel) for channel in ImageStat.Stat(small).mean)

    def log_odds(picture: Image.Image) -> float:
        # The others are summed, because one minus a probability near one has no digits left.
        chances = predictor(picture, 0)
        return float(np.log(chances[class_id] + 1e-300) - np.log(np.delete(chances, class_id).sum() + 1e-300))

    whole, falls = log_odds(small), np.zeros((_STEPS + 1, _STEPS + 1))
    for row, column in product(range(_STEPS + 1), repeat=2):
        covered = small.copy()
        cover = np.array([column - 1, row - 1, column + 1, row + 1]) * (small.size * 2) // _STEPS
        ImageDraw.Draw(covered).rectangle(cover.tolist(), fill)
        falls[row, column] = whole - log_odds(covered)
    # Each cell lies under the four covers that are centred on its corners.
    return np.maximum((falls[1:, 1:] + falls[1:, :-1] + falls[:-1, 1:] + falls[:-1, :-1]) / 4, 0), class_id


def _colored(shares: Array, size: tuple[int, int]) -> Image.Image:
    levels = Image.fromarray((255 * shares.clip(0, 1)).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
    levels.putpalette(colormaps["jet"](np.linspace(0.05, 0.9, 256), bytes=True)[:, :3].tobytes())
    return levels.convert("RGB")
