"""YOLO's label files: a row for each object, `class x y width height` in fractions, or a polygon."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from compress.data.dataset import Boxes, Sample, Skipped
from compress.data.images import IMAGE_SUFFIXES
from compress.data.labels import BadLabel, Row, clean_boxes, settle
from compress.data.layout import split_named
from compress.data.locate import Locator, fold
from compress.errors import InputError
from compress.support.files import read_text

CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


@dataclass(frozen=True)
class LabelReader:
    class_ids: Mapping[float, int]  # ours, for each id that the files may use
    has_keypoints: bool  # then the numbers after the box are no polygon
    locator: Locator
    skipped: Skipped

    def samples(self, pictures: Sequence[Path]) -> list[Sample] | None:
        """A picture with no label file shows no objects. None when no picture has one."""
        files = self._label_files(pictures)
        if not files:
            return None
        samples, faults, background = [], [], Boxes.of([], [])
        for picture in pictures:
            try:
                samples.append(Sample(picture, self._read(files[picture]) if picture in files else background))
            except BadLabel as fault:
                faults.append(fault)
        settle(faults, len(files), self.skipped)
        return samples

    def _label_files(self, pictures: Sequence[Path]) -> dict[Path, Path]:
        by_folder: dict[Path, list[Path]] = {}
        for picture in pictures:
            by_folder.setdefault(picture.parent, []).append(picture)
        files: dict[Path, Path] = {}
        for folder, members in by_folder.items():
            for labels in label_folders(folder, self.locator):
                found = {each: file for each in members if (file := self.locator.child(labels, each.stem + ".txt"))}
                if found:
                    files |= found
                    self._count_orphans(labels, folder)
                    break
        return files

    def _count_orphans(self, labels: Path, pictures: Path) -> None:
        if labels.parent == pictures.parent and labels != pictures and "images" not in fold(pictures.name):
            return  # the pictures of other splits have their labels here too
        stems = {fold(path.stem) for path in self.locator.entries(pictures) if path.suffix.lower() in IMAGE_SUFFIXES}
        for path in self.locator.entries(labels):
            is_list = path.name in CLASS_LISTS or split_named(path.stem) or fold(path.stem).startswith("readme")
            if path.suffix.lower() == ".txt" and fold(path.stem) not in stems and not is_list:
                self.skipped.add("label file without a picture", path)

    def _read(self, file: Path) -> Boxes:
        try:
            lines = read_text(file).splitlines()
        except InputError as error:
            raise BadLabel(str(error).removeprefix(f"{file}: "), file) from error
        rows = []
        for number, line in enumerate(lines, 1):
            # A byte-order mark lands mid-file when files are joined.
            if text := line.partition("#")[0].replace("\ufeff", "").strip():
                place = f"{file}, line {number}"
                rows.append((self._row(text, place), place))
        return clean_boxes(rows, self.skipped)

    def _row(self, text: str, place: str) -> Row:
        # Where spaces separate the numbers, a comma between digits is a decimal mark.
        fields = text.split()
        if len(fields) < 5 or fields[0][-1] in ",;":
            fields = re.findall(r"[^\s;]+" if ";" in text else r"[^\s,]+", text)
        try:
            class_id, *values = (float(field.replace(",", ".")) for field in fields)
        except ValueError as error:
            raise BadLabel("a row holds something other than numbers", place) from error
        if not all(map(math.isfinite, values)):
            raise BadLabel("a coordinate is not a number", place)
        if class_id not in self.class_ids:
            raise BadLabel("a class id is not among the data's names", place)
        if len(values) in (4, 5) or (self.has_keypoints and len(values) > 4):  # a fifth is a score
            x, y, width, height = values[:4]
            return x - width / 2, y - height / 2, x + width / 2, y + height / 2, self.class_ids[class_id], False
        if len(values) < 4 or len(values) % 2:
            raise BadLabel("a row is neither `class x y width height` nor a polygon", place)
        xs, ys = values[::2], values[1::2]
        return min(xs), min(ys), max(xs), max(ys), self.class_ids[class_id], False


def label_folders(pictures: Path, locator: Locator) -> list[Path]:
    """Where labels may lie: in `labels` in the place of `images`, beside the pictures, or in `labels` close by."""
    candidates = []
    for above in (pictures, *pictures.parents):
        if fold(above.name) in ("images", "jpegimages"):
            candidates.append(locator.descend(above.parent, ["labels", *pictures.relative_to(above).parts]))
            break
    nearby = [(pictures, ["labels"]), (pictures.parent, ["labels", pictures.name]), (pictures.parent, ["labels"])]
    return [folder for folder in (*candidates, pictures, *(locator.descend(*each) for each in nearby)) if folder]
