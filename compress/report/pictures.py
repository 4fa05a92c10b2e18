"""Predictions as plain records, and drawn on their pictures."""

import colorsys
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from compress.model.graph import Array
from compress.report.table import printable
from compress.tasks.boxes import Detections

THUMBNAIL_SIDE = 480
_CLASSES_SHOWN = 5


def describe_prediction(prediction: Any, names: Sequence[str]) -> list[dict[str, Any]]:
    """Boxes, the best classes, or each raw output's shape and range."""

    def item(class_id: int, score: float) -> dict[str, Any]:
        return {"score": float(score), "class_id": int(class_id), "class_name": names[class_id]}

    if isinstance(prediction, Detections):
        found = zip(prediction.corners.tolist(), prediction.class_ids, prediction.scores, strict=True)
        return [{"box": box, **item(class_id, score)} for box, class_id, score in found]
    if isinstance(prediction, list):
        return list(map(_summary, prediction))
    return [item(class_id, prediction[class_id]) for class_id in np.argsort(-prediction)[:_CLASSES_SHOWN]]


def _summary(output: Array) -> dict[str, Any]:
    finite = output[np.isfinite(output)].astype(np.float64)
    summary = {"shape": list(output.shape), "not_finite": output.size - finite.size}
    if not finite.size:
        return summary
    peak = np.unravel_index(np.where(np.isfinite(output), output, -np.inf).argmax(), output.shape)
    values = {"min": float(finite.min()), "mean": float(finite.mean()), "max": float(finite.max())}
    return {**summary, **values, "max_at": list(map(int, peak))}


def thumbnail(image: Image.Image) -> bytes:
    """A small JPEG of the pixels alone. Pillow would copy a photo's comment and more into it."""
    small = image.copy()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    content = io.BytesIO()
    Image.fromarray(np.asarray(small)).save(content, "JPEG", quality=78)
    return content.getvalue()


def draw_predictions(image: Image.Image, found: Sequence[Mapping[str, Any]]) -> Image.Image:
    """Boxes get their label above them; classes without a box are listed in the corner."""
    canvas = image.copy()
    pen = ImageDraw.Draw(canvas)
    text_size = max(12, max(image.size) // 45)
    font = ImageFont.load_default(text_size)
    for rank, item in reversed(list(enumerate(found))):
        color = class_color(item["class_id"])
        left, top = 0.0, rank * text_size * 1.3
        if "box" in item:
            pen.rectangle(item["box"], outline=color, width=max(2, text_size // 7))
            left, top = item["box"][0], max(0, item["box"][1] - text_size * 1.3)
        label = f" {printable(item['class_name'])} {item['score']:.2f} "
        length = pen.textlength(label, font)
        left = max(0, min(left, image.width - length))
        pen.rectangle((left, top, left + length, top + text_size * 1.3), fill=color)
        pen.text((left, top), label, "white", font)
    return canvas


def class_color(class_id: int) -> tuple[int, ...]:
    golden_ratio_hue = class_id * 0.618 % 1
    return tuple(int(255 * channel) for channel in colorsys.hsv_to_rgb(golden_ratio_hue, 0.85, 0.75))
