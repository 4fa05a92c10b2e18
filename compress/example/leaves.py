"""Drawings of leaves with three kinds of marks, whose boxes are known because they were drawn."""

import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

CLASSES = ("synthetic spot", "synthetic ring", "synthetic streak")
SIDE = 160
Mark = tuple[int, float, float, float, float]  # class, then centre and size as fractions of the picture

_OVERSAMPLING = 2
_CELLS = 3  # marks lie in different cells of a grid, so none hides another


def draw_leaf(seed: int) -> tuple[Image.Image, list[Mark]]:
    chance = random.Random(seed)
    side = SIDE * _OVERSAMPLING
    image = Image.new("RGB", (side, side), _near((70, 62, 48), chance))
    pen = ImageDraw.Draw(image)
    _draw_blade(pen, side, chance)
    marks = []
    for cell in chance.sample(range(_CELLS**2), chance.randint(2, 5)):
        class_id = chance.randrange(len(CLASSES))
        width = chance.uniform(0.13, 0.2)
        height = width * chance.uniform(0.85, 1.15)
        if CLASSES[class_id].endswith("streak"):
            width, height = width * 1.25, height * 0.6
        x, y = (0.5 + (place - 1) * 0.28 + chance.uniform(-0.025, 0.025) for place in divmod(cell, _CELLS))
        box = [side * value for value in (x - width / 2, y - height / 2, x + width / 2, y + height / 2)]
        if class_id == 0:
            pen.ellipse(box, _near((105, 58, 28), chance))
        elif class_id == 1:
            pen.ellipse(box, _near((205, 205, 190), chance), _near((80, 40, 25), chance), side // 50)
        else:
            pen.rounded_rectangle(box, side * height / 3, _near((220, 200, 70), chance))
        marks.append((class_id, x, y, width, height))
    return image.filter(ImageFilter.GaussianBlur(chance.uniform(0, 1))).reduce(_OVERSAMPLING), marks


def write_leaves(folder: Path, train: int, val: int) -> Path:
    """A YOLO data set; returns its YAML."""
    for split, seeds in (("train", range(train)), ("val", range(train, train + val))):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            image, marks = draw_leaf(seed)
            image.save(folder / "images" / split / f"leaf{seed}.jpg", quality=92)
            rows = "".join(" ".join(f"{value:.5g}" for value in mark) + "\n" for mark in marks)
            (folder / "labels" / split / f"leaf{seed}.txt").write_text(rows)
    names = ", ".join(CLASSES)
    (folder / "data.yaml").write_text(
        f"# Synthetic drawings.\ntrain: images/train\nval: images/val\nnames: [{names}]\n"
    )
    return folder / "data.yaml"


def _draw_blade(pen: ImageDraw.ImageDraw, side: int, chance: random.Random) -> None:
    angle = chance.uniform(0, math.pi)

    def point(along: float, across: float) -> tuple[float, float]:
        x = along * math.cos(angle) - across * math.sin(angle)
        y = along * math.sin(angle) + across * math.cos(angle)
        return side * (0.5 + x), side * (0.5 + y)

    steps = [step / 20 for step in range(-20, 21)]
    edge = [(0.8 * step, 0.52 * (1 - step**2)) for step in steps]
    outline = [point(*place) for place in edge] + [point(along, -across) for along, across in reversed(edge)]
    pen.polygon(outline, _near((62, 135, 52), chance))
    vein = _near((120, 175, 95), chance)
    pen.line([point(-0.8, 0), point(0.8, 0)], vein, side // 80)
    for along, across in edge[4:-8:4]:
        pen.line([point(along + 0.15, -across * 0.8), point(along, 0), point(along + 0.15, across * 0.8)], vein, 2)


def _near(color: tuple[int, int, int], chance: random.Random) -> tuple[int, ...]:
    return tuple(channel + chance.randint(-16, 16) for channel in color)
