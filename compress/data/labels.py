"""What every format's boxes go through, so that the same labels score the same in each."""

import math
from collections.abc import Iterable
from pathlib import Path

from compress.data.dataset import Boxes, Skipped
from compress.data.images import read_header
from compress.errors import InputError

Row = tuple[float, float, float, float, int, bool]  # x1, y1, x2, y2, class id, crowd

_MAX_OVERHANG = 1.0  # in picture sizes; further out, the numbers are in other units


class BadLabel(Exception):
    """A picture's labels cannot be trusted. `reason` is the same for every fault of its kind."""

    def __init__(self, reason: str, place: object) -> None:
        super().__init__(f"{place}: {reason}")
        self.reason, self.place = reason, place


def class_name(written: str) -> str:
    """With single plain spaces, as names pasted from a web page lack."""
    return " ".join(written.split())


def settle(faults: list[BadLabel], labelled: int, skipped: Skipped) -> None:
    """A few bad labels cost their pictures. Many mean that the format is misread, and the rest may be too."""
    if faults and (len(faults) >= labelled or len(faults) > max(2, labelled // 20)):
        count = f" ({len(faults)} of {labelled} pictures have unusable labels)" if labelled > 1 else ""
        raise InputError(f"{faults[0]}{count}")
    for fault in faults:
        skipped.add(f"picture with unusable labels: {fault.reason}", fault.place)


def clean_boxes(rows: Iterable[tuple[Row, str]], skipped: Skipped) -> Boxes:
    """From rows in fractions of the picture, each with its place: clipped, without repeats or empty boxes."""
    kept: dict[Row, None] = {}
    for (*corners, class_id, crowd), place in rows:
        if not all(map(math.isfinite, corners)):
            raise BadLabel("a coordinate is not a number", place)
        if min(corners) < -_MAX_OVERHANG or max(corners) > 1 + _MAX_OVERHANG:
            raise BadLabel("a box lies far outside the picture; check the units of its coordinates", place)
        x1, y1, x2, y2 = (min(max(value, 0.0), 1.0) for value in corners)
        row = (x1, y1, x2, y2, class_id, crowd)
        if x2 <= x1 or y2 <= y1:
            skipped.add("box with no area inside its picture", place)
        elif row in kept:
            skipped.add("repeat of a box", place)
        else:
            kept[row] = None
    return Boxes.of([row[:4] for row in kept], [row[4] for row in kept], [row[5] for row in kept])


def pixel_boxes(rows: list[tuple[Row, str]], picture: Path, width: float, height: float, skipped: Skipped) -> Boxes:
    """From rows in pixels of a `width` x `height` frame, where 0 means not stated.

    Some labelling tools ignore EXIF rotation. Their frame then lies across the upright picture, which tells.
    """
    turn = 1
    if rows:
        try:
            (true_height, true_width), orientation = read_header(picture)
        except InputError:
            return Boxes.of([], [])  # whoever opens the picture counts it as skipped
        if not (width > 0 and height > 0):
            width, height = true_width, true_height
        elif width != height and math.isclose(width / height, true_height / true_width, rel_tol=0.005):
            if orientation < 5:
                raise BadLabel("the stated width and height are the picture's height and width", picture)
            turn = orientation
    return clean_boxes(((_upright(row, width, height, turn), place) for row, place in rows), skipped)


def _upright(row: Row, width: float, height: float, orientation: int) -> Row:
    x1, y1, x2, y2 = row[0] / width, row[1] / height, row[2] / width, row[3] / height
    if orientation >= 5:
        x1, y1, x2, y2 = y1, x1, y2, x2
    if orientation in (6, 7):
        x1, x2 = 1 - x2, 1 - x1
    if orientation in (7, 8):
        y1, y2 = 1 - y2, 1 - y1
    return x1, y1, x2, y2, row[4], row[5]
