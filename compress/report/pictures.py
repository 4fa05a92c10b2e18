"""Predictions drawn on their pictures."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from compress.report.table import printable


def draw_predictions(image: Image.Image, found: Sequence[Mapping[str, Any]]) -> Image.Image:
    """Boxes get their label above them; classes without a box are listed in the corner."""
    canvas = image.copy()
    pen = ImageDraw.Draw(canvas)
    text_size = max(12, max(image.size) // 45)
    font = ImageFont.load_default(text_size)
    for rank, item in reversed(list(enumerate(found))):
        color = _class_color(item["class_id"])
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


def _class_color(class_id: int) -> tuple[int, ...]:
    golden_ratio_hue = class_id * 0.618 % 1
    return tuple(int(255 * channel) for channel in colorsys.hsv_to_rgb(golden_ratio_hue, 0.85, 0.75))
